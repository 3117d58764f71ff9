import com.alibaba.fastjson2.JSONObject;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.rocketmq.common.message.MessageExt;

/** Counts the deliveries of a backlog, from the first. */
final class Drain {
    private static final long SEND_BACK_MILLIS = 500;

    private final Job job;
    private final Meter meter = new Meter();
    private final CountDownLatch begun = new CountDownLatch(1);
    private final CountDownLatch drained = new CountDownLatch(1);
    private final AtomicBoolean first = new AtomicBoolean(true);

    Drain(Job job) {
        this.job = job;
    }

    /** The job's handler, which reports whether it succeeded. One that sleeps or fails gets a single message. */
    boolean handle(List<MessageExt> batch) {
        MessageExt head = batch.get(0);
        if (head.getReconsumeTimes() > 0) {
            return true;
        }
        if (job.handlerMillis > 0) {
            try {
                Thread.sleep(job.handlerMillis);
            } catch (InterruptedException e) {
                Thread.currentThread().interrupt();
            }
        }
        count(batch);
        return job.failEvery == 0 || head.getQueueOffset() % job.failEvery != 0;
    }

    void count(List<MessageExt> batch) {
        if (!batch.isEmpty() && first.get() && first.getAndSet(false)) {
            meter.begin();
            begun.countDown();
        }
        long offsets = 0;
        for (MessageExt m : batch) {
            offsets += m.getQueueOffset();
        }
        meter.offsetSum.addAndGet(offsets);
        if (meter.messages.addAndGet(batch.size()) >= job.backlog) {
            drained.countDown();
        }
    }

    JSONObject await() throws InterruptedException {
        if (!begun.await(1, TimeUnit.MINUTES)) {
            throw new IllegalStateException("no message arrived");
        }
        drained.await(job.nanos, TimeUnit.NANOSECONDS);
        JSONObject result = meter.end();
        if (job.failEvery > 0) {
            Thread.sleep(SEND_BACK_MILLIS);
        }
        return result;
    }
}
