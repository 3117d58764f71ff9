import com.alibaba.fastjson2.JSONObject;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Predicate;
import org.apache.rocketmq.client.consumer.DefaultLitePullConsumer;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.ConsumeOrderlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.consumer.listener.MessageListenerOrderly;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.remoting.protocol.heartbeat.MessageModel;

/** Runs a job's push or pull consumer. */
final class Consumers {
    private Consumers() {}

    static JSONObject whilePushing(Job job, Predicate<List<MessageExt>> handle, Callable<JSONObject> measure) throws Exception {
        DefaultMQPushConsumer consumer = new DefaultMQPushConsumer(job.group, job.signer);
        job.configure(consumer);
        consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
        // A batch would fail as a whole, or keep its messages waiting for each other's work.
        boolean oneAtATime = job.failEvery > 0 || job.handlerMillis > 0 || job.is("request");
        if (job.tuned && !oneAtATime || job.is("batch")) {
            consumer.setConsumeMessageBatchMaxSize(Job.BATCH_SIZE);
        }
        if (job.broadcasting) {
            consumer.setMessageModel(MessageModel.BROADCASTING);
        }
        if (job.is("pop")) {
            consumer.setClientRebalance(false); // the broker then assigns the queues, and names the mode
            if (job.tuned) {
                consumer.setPopThresholdForQueue(1000);
            }
        }
        consumer.subscribe(job.topics.get(0), job.filter);
        if (job.ordered) {
            consumer.registerMessageListener((MessageListenerOrderly) (batch, context) ->
                handle.test(batch) ? ConsumeOrderlyStatus.SUCCESS : ConsumeOrderlyStatus.SUSPEND_CURRENT_QUEUE_A_MOMENT);
        } else {
            consumer.registerMessageListener((MessageListenerConcurrently) (batch, context) ->
                handle.test(batch) ? ConsumeConcurrentlyStatus.CONSUME_SUCCESS : ConsumeConcurrentlyStatus.RECONSUME_LATER);
        }
        consumer.start();
        JSONObject result = measure.call();
        if (!job.coldStart) {
            consumer.shutdown();
        }
        return result;
    }

    static JSONObject drainByPull(Job job) throws Exception {
        DefaultLitePullConsumer consumer = new DefaultLitePullConsumer(job.group, job.signer);
        job.configure(consumer);
        consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
        if (job.tuned) {
            consumer.setPullBatchSize(Job.BATCH_SIZE);
        }
        consumer.subscribe(job.topics.get(0), job.filter);
        consumer.start();
        Drain drain = new Drain(job);
        AtomicBoolean polling = new AtomicBoolean(true);
        Thread poller = new Thread(() -> {
            while (polling.get()) {
                drain.count(consumer.poll(100));
            }
        });
        poller.start();
        JSONObject result = drain.await();
        polling.set(false);
        poller.join();
        consumer.shutdown();
        return result;
    }
}
