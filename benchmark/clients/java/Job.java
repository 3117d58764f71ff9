import com.alibaba.fastjson2.JSONObject;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.concurrent.ThreadLocalRandom;
import org.apache.rocketmq.acl.common.AclClientRPCHook;
import org.apache.rocketmq.acl.common.SessionCredentials;
import org.apache.rocketmq.client.ClientConfig;
import org.apache.rocketmq.remoting.RPCHook;

/** One round of a workload. The Go type load.Job describes its fields. */
final class Job {
    static final int BATCH_SIZE = 32;

    final String workload;
    final String kind;
    final String group;
    final List<String> topics;
    final boolean tuned;
    final long nanos;
    final int parallel;
    final int rate;
    final long backlog;
    final boolean shardingKeys;
    final boolean coldStart;
    final boolean ordered;
    final boolean broadcasting;
    final String filter;
    final long handlerMillis;
    final long failEvery;
    final byte[][] bodies;
    /** Signs requests, or is null. */
    final RPCHook signer;
    private final String namesrvAddr;

    Job(JSONObject job) {
        workload = job.getString("Workload");
        kind = job.getString("Kind");
        group = job.getString("Group");
        topics = job.getList("Topics", String.class);
        tuned = job.getBooleanValue("Tuned");
        nanos = (long) (job.getDoubleValue("Seconds") * 1e9);
        parallel = job.getIntValue("Parallel");
        rate = job.getIntValue("Rate");
        backlog = job.getLongValue("Backlog");
        shardingKeys = job.getBooleanValue("ShardingKeys");
        coldStart = job.getBooleanValue("ColdStart");
        ordered = job.containsKey("Order");
        broadcasting = job.getBooleanValue("Broadcasting");
        filter = job.containsKey("Filter") ? job.getString("Filter") : "*";
        handlerMillis = job.getLongValue("HandlerTime") / 1_000_000;
        failEvery = job.getLongValue("FailEvery");
        namesrvAddr = job.getString("NamesrvAddr");
        String accessKey = job.getString("AccessKey");
        signer = accessKey.isEmpty() ? null : new AclClientRPCHook(new SessionCredentials(accessKey, job.getString("SecretKey")));

        List<String> given = job.getList("Bodies", String.class);
        bodies = new byte[64][job.getIntValue("BodySize")];
        for (int i = 0; i < bodies.length; i++) {
            if (given == null) {
                ThreadLocalRandom.current().nextBytes(bodies[i]);
            } else {
                bodies[i] = given.get(i).getBytes(StandardCharsets.UTF_8);
            }
        }
    }

    boolean is(String kind) {
        return this.kind.equals(kind);
    }

    /** Points a client at the cluster. With TLS it accepts any certificate, as is its default. */
    void configure(ClientConfig client) {
        client.setNamesrvAddr(namesrvAddr);
        client.setUseTLS(signer != null);
    }
}
