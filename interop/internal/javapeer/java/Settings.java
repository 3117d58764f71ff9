import java.util.Objects;
import org.apache.rocketmq.acl.common.AclClientRPCHook;
import org.apache.rocketmq.acl.common.SessionCredentials;
import org.apache.rocketmq.client.AccessChannel;
import org.apache.rocketmq.client.ClientConfig;
import org.apache.rocketmq.client.consumer.MessageSelector;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.remoting.RPCHook;
import org.apache.rocketmq.remoting.protocol.heartbeat.MessageModel;

/** The fields of the Go side's ProducerConfig and ConsumerConfig, and how to connect. */
final class Settings {
    String namesrvAddr;
    String namespace;
    String namespaceV2;
    String instanceName;
    String accessKey;
    String secretKey;
    String group;
    boolean trace;
    boolean cloudTrace;

    String compression;

    String topic;
    String tags;
    String sql;
    boolean orderly;
    boolean pop;
    boolean broadcast;
    boolean fromLast;
    int maxReconsumeTimes;
    Strategy strategy;

    RPCHook signer() {
        return accessKey.isEmpty() ? null : new AclClientRPCHook(new SessionCredentials(accessKey, secretKey));
    }

    @SuppressWarnings("deprecation") // the newer kind of namespace does nothing on an open-source broker
    void apply(ClientConfig client) {
        client.setNamesrvAddr(namesrvAddr);
        client.setInstanceName(instanceName);
        client.setClientIP("127.0.0.1");
        client.setNamespace(namespace);
        client.setNamespaceV2(namespaceV2);
        client.setEnableTrace(trace || cloudTrace);
        if (cloudTrace) {
            client.setAccessChannel(AccessChannel.CLOUD);
        }
        client.setMqClientApiTimeout(20_000); // a cold JVM on a busy machine misses the default 3 s
        client.setPollNameServerInterval(1000);
        client.setHeartbeatBrokerInterval(1000);
    }

    @SuppressWarnings("deprecation")
    static String namespaceOf(String namesrvAddr) {
        ClientConfig client = new ClientConfig();
        client.setNamesrvAddr(namesrvAddr);
        return Objects.requireNonNullElse(client.getNamespace(), "");
    }

    MessageSelector selector() {
        return sql.isEmpty() ? MessageSelector.byTag(tags.isEmpty() ? "*" : tags) : MessageSelector.bySql(sql);
    }

    MessageModel model() {
        return broadcast ? MessageModel.BROADCASTING : MessageModel.CLUSTERING;
    }

    ConsumeFromWhere start() {
        return fromLast ? ConsumeFromWhere.CONSUME_FROM_LAST_OFFSET : ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET;
    }
}
