import com.alibaba.fastjson2.JSONObject;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Semaphore;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Consumer;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.LocalTransactionState;
import org.apache.rocketmq.client.producer.MessageQueueSelector;
import org.apache.rocketmq.client.producer.SendCallback;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.client.producer.TransactionListener;
import org.apache.rocketmq.client.producer.TransactionMQProducer;
import org.apache.rocketmq.client.producer.selector.SelectMessageQueueByHash;
import org.apache.rocketmq.client.utils.MessageUtil;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;

/** Runs a job that sends. */
final class Sender {
    private static final long SETTLE_MILLIS = 2000;
    private static final long REQUEST_TIMEOUT_MILLIS = 3000;
    private static final String[] KEYS = new String[1000];
    private static final MessageQueueSelector BY_HASH = new SelectMessageQueueByHash();

    static {
        for (int i = 0; i < KEYS.length; i++) {
            KEYS[i] = "order-" + i;
        }
    }

    private final Job job;
    private final DefaultMQProducer producer;
    private final Meter meter = new Meter();

    Sender(Job job, DefaultMQProducer producer) {
        this.job = job;
        this.producer = producer;
    }

    static DefaultMQProducer startProducer(Job job) throws Exception {
        DefaultMQProducer producer = job.is("transaction") ? newCommittingProducer(job) : new DefaultMQProducer(job.group, job.signer);
        job.configure(producer);
        // The senders of one key's queue, or of one topic in many, are too few to fill a batch, so each would wait out its 10 ms.
        boolean fillsBatches = job.parallel > 1 && !job.shardingKeys && job.topics.size() == 1;
        producer.setAutoBatch(job.tuned && fillsBatches && (job.is("sync") || job.is("async")));
        if (job.coldStart) {
            producer.setSendMsgTimeout(30_000); // loading its classes can take longer than the default of 3 s
        }
        producer.start();
        // Only these sends have enough bytes in flight to fill batches above the default of 32 KiB.
        if (job.tuned && job.is("async") && job.bodies[0].length >= 1024) {
            producer.batchMaxBytes(256 << 10);
        }
        return producer;
    }

    private static TransactionMQProducer newCommittingProducer(Job job) {
        TransactionMQProducer producer = new TransactionMQProducer(job.group, job.signer);
        producer.setTransactionListener(new TransactionListener() {
            @Override
            public LocalTransactionState executeLocalTransaction(Message message, Object argument) {
                return LocalTransactionState.COMMIT_MESSAGE;
            }

            @Override
            public LocalTransactionState checkLocalTransaction(MessageExt message) {
                return LocalTransactionState.COMMIT_MESSAGE;
            }
        });
        return producer;
    }

    JSONObject run() throws Exception {
        return switch (job.kind) {
            case "latency" -> Consumers.whilePushing(job, this::recordArrivals, this::timeDeliveries);
            case "request" -> Consumers.whilePushing(job, this::reply, () -> {
                Thread.sleep(SETTLE_MILLIS);
                return timeSends();
            });
            default -> timeSends();
        };
    }

    private JSONObject timeSends() throws InterruptedException {
        meter.begin();
        if (job.is("async")) {
            sendAsync();
        } else {
            loop(message -> meter.record(System.nanoTime(), send(message)));
        }
        return meter.end();
    }

    private Message message() {
        ThreadLocalRandom random = ThreadLocalRandom.current();
        String topic = job.topics.get(random.nextInt(job.topics.size()));
        Message message = new Message(topic, "paid", KEYS[random.nextInt(KEYS.length)], job.bodies[random.nextInt(job.bodies.length)]);
        if (job.is("timer")) {
            message.setDeliverTimeMs(System.currentTimeMillis() + random.nextLong(3_600_000, 36_000_000));
        }
        return message;
    }

    private boolean send(Message message) {
        try {
            return switch (job.kind) {
                case "oneway" -> {
                    producer.sendOneway(message);
                    yield true;
                }
                case "request" -> producer.request(message, REQUEST_TIMEOUT_MILLIS) != null;
                case "transaction" -> isStored(producer.sendMessageInTransaction(message, null));
                default -> isStored(job.shardingKeys ? producer.send(message, BY_HASH, message.getKeys()) : producer.send(message));
            };
        } catch (Exception e) {
            return false;
        }
    }

    private static boolean isStored(SendResult result) {
        return result.getSendStatus() == SendStatus.SEND_OK;
    }

    private boolean reply(List<MessageExt> requests) {
        for (MessageExt request : requests) {
            try {
                producer.send(MessageUtil.createReplyMessage(request, request.getBody()));
            } catch (Exception e) {
                // The requester counts the failure.
            }
        }
        return true;
    }

    private boolean recordArrivals(List<MessageExt> batch) {
        batch.forEach(m -> meter.record(ByteBuffer.wrap(m.getBody()).getLong(), true));
        return true;
    }

    private void loop(Consumer<Message> send) throws InterruptedException {
        long start = System.nanoTime();
        List<Thread> senders = new ArrayList<>();
        for (int i = 0; i < job.parallel; i++) {
            senders.add(new Thread(() -> {
                for (long n = 0; n == 0 || System.nanoTime() - start < job.nanos; n++) {
                    if (job.rate > 0) {
                        LockSupport.parkNanos(start + n * job.parallel * 1000L / job.rate * 1_000_000L - System.nanoTime());
                    }
                    send.accept(message());
                }
            }));
        }
        senders.forEach(Thread::start);
        for (Thread sender : senders) {
            sender.join();
        }
    }

    private void sendAsync() throws InterruptedException {
        Semaphore free = new Semaphore(job.parallel);
        for (long start = System.nanoTime(), elapsed = 0; elapsed < job.nanos; ) {
            free.acquire();
            long sent = System.nanoTime();
            elapsed = sent - start;
            SendCallback done = new SendCallback() {
                @Override
                public void onSuccess(SendResult result) {
                    meter.record(sent, isStored(result));
                    free.release();
                }

                @Override
                public void onException(Throwable e) {
                    meter.record(sent, false);
                    free.release();
                }
            };
            try {
                producer.send(message(), done);
            } catch (Exception e) {
                done.onException(e);
            }
        }
        free.acquire(job.parallel);
    }

    private JSONObject timeDeliveries() throws InterruptedException {
        Thread.sleep(SETTLE_MILLIS);
        AtomicLong sent = new AtomicLong();
        meter.begin();
        loop(message -> {
            ByteBuffer.wrap(message.getBody()).putLong(System.nanoTime());
            (send(message) ? sent : meter.failed).incrementAndGet();
        });
        for (int waited = 0; meter.messages.get() < sent.get() && waited < 60_000; waited++) {
            Thread.sleep(1);
        }
        return meter.end();
    }
}
