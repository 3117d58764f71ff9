import com.google.gson.JsonElement;
import org.apache.rocketmq.client.consumer.DefaultLitePullConsumer;
import org.apache.rocketmq.client.exception.MQClientException;

final class PullConsumer implements Peer.Client {
    private final DefaultLitePullConsumer consumer;

    PullConsumer(Settings settings) throws MQClientException {
        consumer = new DefaultLitePullConsumer(settings.group, settings.signer());
        settings.apply(consumer);
        consumer.setMessageModel(settings.model());
        consumer.setConsumeFromWhere(settings.start());
        consumer.setAllocateMessageQueueStrategy(settings.strategy.toJava());
        consumer.setAutoCommit(false);
        consumer.subscribe(settings.topic, settings.selector());
        consumer.start();
    }

    @Override
    public Object call(String op, JsonElement argument) throws MQClientException {
        return switch (op) {
            case "poll" -> consumer.poll(argument.getAsLong()).stream().map(Wire.Incoming::new).toList();
            case "commit" -> {
                consumer.commit();
                consumer.commit(consumer.assignment(), true); // now, not at the next tick
                yield null;
            }
            default -> throw new IllegalArgumentException(op);
        };
    }

    @Override
    public void close() {
        consumer.shutdown();
    }
}
