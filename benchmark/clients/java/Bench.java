import com.alibaba.fastjson2.JSON;
import com.alibaba.fastjson2.JSONObject;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import org.apache.rocketmq.client.producer.DefaultMQProducer;

/**
 * Runs the benchmark's jobs on the official Java client, as package load does for the Go clients.
 * Its best settings are autoBatch where many messages are under way, a batch of 32 for each handler
 * call or poll, more unacknowledged messages on POP, and binary headers, which the command line turns on.
 */
public final class Bench {
    private static String workload;
    private static DefaultMQProducer producer;

    public static void main(String[] args) {
        PrintStream results = System.out;
        System.setOut(System.err);
        try (BufferedReader jobs = new BufferedReader(new InputStreamReader(System.in))) {
            for (String line; (line = jobs.readLine()) != null; ) {
                results.println(run(new Job(JSON.parseObject(line))));
            }
        } catch (Exception e) {
            e.printStackTrace();
            System.exit(1);
        }
        System.exit(0);
    }

    private static JSONObject run(Job job) throws Exception {
        if (producer != null && !job.workload.equals(workload)) {
            producer.shutdown();
            producer = null;
        }
        workload = job.workload;
        if (job.is("push") || job.is("batch") || job.is("pop")) {
            Drain drain = new Drain(job);
            return Consumers.whilePushing(job, drain::handle, drain::await);
        }
        if (job.is("pull")) {
            return Consumers.drainByPull(job);
        }
        if (producer == null) {
            producer = Sender.startProducer(job);
        }
        return new Sender(job, producer).run();
    }
}
