import com.google.gson.JsonElement;
import java.util.Arrays;
import java.util.concurrent.CompletableFuture;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.producer.LocalTransactionState;
import org.apache.rocketmq.client.producer.SendCallback;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.TransactionListener;
import org.apache.rocketmq.client.producer.TransactionMQProducer;
import org.apache.rocketmq.client.producer.selector.SelectMessageQueueByHash;
import org.apache.rocketmq.common.compression.CompressionType;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;

final class Producer implements Peer.Client, TransactionListener {
    private static final int TIMEOUT_MILLIS = 20_000; // a cold JVM on a busy machine

    private final TransactionMQProducer producer;
    private final Peer.Owner owner;

    Producer(Settings settings, Peer.Owner owner) throws MQClientException {
        this.owner = owner;
        producer = new TransactionMQProducer(settings.group, settings.signer());
        settings.apply(producer);
        producer.setSendMsgTimeout(TIMEOUT_MILLIS);
        producer.setTransactionListener(this);
        if (!settings.compression.isEmpty()) {
            producer.setCompressType(CompressionType.of(settings.compression));
        }
        producer.start();
    }

    @Override
    public Object call(String op, JsonElement argument) throws Exception {
        if (op.equals("batch")) {
            Wire.Outgoing[] batch = Peer.JSON.fromJson(argument, Wire.Outgoing[].class);
            return new Wire.Sent(producer.send(Arrays.stream(batch).map(Wire.Outgoing::toJava).toList()));
        }
        Wire.Outgoing outgoing = Peer.JSON.fromJson(argument, Wire.Outgoing.class);
        Message message = outgoing.toJava();
        return switch (op) {
            case "send" -> new Wire.Sent(outgoing.shardingKey.isEmpty()
                ? producer.send(message)
                : producer.send(message, new SelectMessageQueueByHash(), outgoing.shardingKey));
            case "async" -> new Wire.Sent(sendAsync(message));
            case "oneway" -> {
                producer.sendOneway(message);
                yield null;
            }
            case "request" -> new Wire.Incoming(producer.request(message, TIMEOUT_MILLIS));
            // Any other operation names the outcome of a local transaction.
            default -> new Wire.Sent(producer.sendMessageInTransaction(message, LocalTransactionState.valueOf(op)));
        };
    }

    private SendResult sendAsync(Message message) throws Exception {
        CompletableFuture<SendResult> result = new CompletableFuture<>();
        producer.send(message, new SendCallback() {
            @Override
            public void onSuccess(SendResult sent) {
                result.complete(sent);
            }

            @Override
            public void onException(Throwable failure) {
                result.completeExceptionally(failure);
            }
        });
        return result.get();
    }

    @Override
    public LocalTransactionState executeLocalTransaction(Message message, Object outcome) {
        return (LocalTransactionState) outcome;
    }

    @Override
    public LocalTransactionState checkLocalTransaction(MessageExt message) {
        return LocalTransactionState.valueOf(owner.call("check", new Wire.Incoming(message)).getAsString());
    }

    @Override
    public void close() {
        producer.shutdown();
    }
}
