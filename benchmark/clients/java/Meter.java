import com.alibaba.fastjson2.JSONObject;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.AtomicLongArray;

/** Measures one round. */
final class Meter {
    private static final int BUCKET_SHIFT = 52 - 6;
    private static final long FIRST_BUCKET = 1023 << 6;

    final AtomicLong messages = new AtomicLong();
    final AtomicLong failed = new AtomicLong();
    final AtomicLong offsetSum = new AtomicLong();
    private final AtomicLongArray latencies = new AtomicLongArray(40 << 6);
    private long beganAt;
    private long beganCpu;

    private static long cpuNanos() {
        return ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos();
    }

    void begin() {
        beganCpu = cpuNanos();
        beganAt = System.nanoTime();
    }

    void record(long since, boolean ok) {
        if (!ok) {
            failed.incrementAndGet();
            return;
        }
        latencies.incrementAndGet((int) ((Double.doubleToRawLongBits(Math.max(System.nanoTime() - since, 1)) >> BUCKET_SHIFT) - FIRST_BUCKET));
        messages.incrementAndGet();
    }

    JSONObject end() {
        JSONObject result = JSONObject.of("Seconds", (System.nanoTime() - beganAt) / 1e9, "CPUSeconds", (cpuNanos() - beganCpu) / 1e9);
        result.putAll(JSONObject.of("Messages", messages.get(), "Failed", failed.get(), "OffsetSum", offsetSum.get()));
        result.putAll(JSONObject.of("P50", percentile(0.50), "P99", percentile(0.99)));
        return result;
    }

    private double percentile(double share) {
        double left = share * messages.get();
        for (int i = 0; i < latencies.length(); i++) {
            long count = latencies.get(i);
            if (count > 0 && left <= count) {
                return Double.longBitsToDouble((i + FIRST_BUCKET) << BUCKET_SHIFT | 1L << (BUCKET_SHIFT - 1)) / 1e6;
            }
            left -= count;
        }
        return 0;
    }
}
