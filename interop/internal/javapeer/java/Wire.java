import com.google.gson.annotations.SerializedName;
import java.util.Base64;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageClientExt;
import org.apache.rocketmq.common.message.MessageClientIDSetter;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;

/** The Java twins of the Go values that cross the pipe. Bodies are in base64. */
final class Wire {
    private Wire() {}

    static final class Queue {
        @SerializedName("topic") String topic;
        @SerializedName("broker") String broker;
        @SerializedName("id") int id;

        Queue(MessageQueue queue) {
            topic = queue.getTopic();
            broker = queue.getBrokerName();
            id = queue.getQueueId();
        }

        static List<Queue> from(Collection<MessageQueue> queues) {
            return queues.stream().sorted().map(Queue::new).toList();
        }

        static List<MessageQueue> toJava(List<Queue> queues) {
            return queues.stream().map(q -> new MessageQueue(q.topic, q.broker, q.id)).sorted().toList();
        }
    }

    static final class Outgoing {
        String topic;
        String body;
        String tag;
        List<String> keys;
        Map<String, String> properties;
        String shardingKey;
        int flag;
        int delayLevel;
        long delayMillis;
        long deliverAtMillis;

        Message toJava() {
            Message message = new Message(topic, tag, body == null ? null : Base64.getDecoder().decode(body));
            message.setFlag(flag);
            if (keys != null) {
                message.setKeys(keys);
            }
            if (properties != null) {
                properties.forEach(message::putUserProperty);
            }
            if (delayLevel != 0) {
                message.setDelayTimeLevel(delayLevel);
            }
            if (delayMillis != 0) {
                message.setDelayTimeMs(delayMillis);
            }
            if (deliverAtMillis != 0) {
                message.setDeliverTimeMs(deliverAtMillis);
            }
            return message;
        }
    }

    static final class Incoming {
        String topic;
        String body;
        String tag;
        List<String> keys;
        Map<String, String> properties;
        int flag;
        @SerializedName("ID") String id;
        String offsetMsgID;
        Queue queue;
        long queueOffset;
        int reconsumeTimes;
        int sysFlag;
        long bornTimestamp;
        long storeTimestamp;

        Incoming(Message message) {
            topic = message.getTopic();
            body = message.getBody() == null ? null : Base64.getEncoder().encodeToString(message.getBody());
            tag = message.getTags();
            keys = message.getKeys() == null ? null : List.of(message.getKeys().split(" "));
            properties = message.getProperties();
            flag = message.getFlag();
            id = MessageClientIDSetter.getUniqID(message);
            if (message instanceof MessageExt stored) {
                queue = new Queue(new MessageQueue(topic, stored.getBrokerName(), stored.getQueueId()));
                queueOffset = stored.getQueueOffset();
                reconsumeTimes = stored.getReconsumeTimes();
                sysFlag = stored.getSysFlag();
                bornTimestamp = stored.getBornTimestamp();
                storeTimestamp = stored.getStoreTimestamp();
            }
            if (message instanceof MessageClientExt pulled) {
                id = pulled.getMsgId();
                offsetMsgID = pulled.getOffsetMsgId();
            }
        }
    }

    static final class Sent {
        String status;
        String msgID;
        String offsetMsgID;
        Queue queue;
        long queueOffset;

        Sent(SendResult result) {
            status = result.getSendStatus().name();
            msgID = result.getMsgId();
            offsetMsgID = result.getOffsetMsgId();
            queue = new Queue(result.getMessageQueue());
            queueOffset = result.getQueueOffset();
        }
    }
}
