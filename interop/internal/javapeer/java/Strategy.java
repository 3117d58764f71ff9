import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.rocketmq.client.consumer.AllocateMessageQueueStrategy;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMachineRoomNearby;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueAveragely;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueAveragelyByCircle;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueByConfig;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueByMachineRoom;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueConsistentHash;
import org.apache.rocketmq.common.message.MessageQueue;

final class Strategy implements AllocateMachineRoomNearby.MachineRoomResolver {
    /** Asks for the share of each member. Both lists are sorted first, as a rebalance does. */
    static final class Question {
        Strategy strategy;
        List<String> members;
        List<Wire.Queue> queues;

        Map<String, List<Wire.Queue>> answer() {
            List<String> sorted = members.stream().sorted().toList();
            Map<String, List<Wire.Queue>> shares = new HashMap<>();
            for (String member : sorted) {
                shares.put(member, Wire.Queue.from(strategy.toJava().allocate("group", member, Wire.Queue.toJava(queues), sorted)));
            }
            return shares;
        }
    }

    String name;
    int virtualNodes;
    Set<String> rooms;
    List<Wire.Queue> queues;
    Map<String, String> nearby;

    AllocateMessageQueueStrategy toJava() {
        return nearby == null ? named() : new AllocateMachineRoomNearby(named(), this);
    }

    private AllocateMessageQueueStrategy named() {
        return switch (name) {
            case "", "AVG" -> new AllocateMessageQueueAveragely();
            case "AVG_BY_CIRCLE" -> new AllocateMessageQueueAveragelyByCircle();
            case "CONSISTENT_HASH" -> virtualNodes == 0
                ? new AllocateMessageQueueConsistentHash()
                : new AllocateMessageQueueConsistentHash(virtualNodes);
            case "MACHINE_ROOM" -> {
                AllocateMessageQueueByMachineRoom strategy = new AllocateMessageQueueByMachineRoom();
                strategy.setConsumeridcs(rooms);
                yield strategy;
            }
            case "CONFIG" -> {
                AllocateMessageQueueByConfig strategy = new AllocateMessageQueueByConfig();
                strategy.setMessageQueueList(Wire.Queue.toJava(queues));
                yield strategy;
            }
            default -> throw new IllegalArgumentException("no allocation strategy is called " + name);
        };
    }

    @Override
    public String brokerDeployIn(MessageQueue queue) {
        return nearby.get(queue.getBrokerName());
    }

    @Override
    public String consumerDeployIn(String member) {
        return nearby.get(member);
    }
}
