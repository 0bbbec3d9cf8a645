import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.helix.HelixAdmin;
import org.apache.helix.HelixManager;
import org.apache.helix.HelixManagerFactory;
import org.apache.helix.InstanceType;
import org.apache.helix.NotificationContext;
import org.apache.helix.constants.InstanceConstants.InstanceOperation;
import org.apache.helix.manager.zk.ZKHelixAdmin;
import org.apache.helix.model.InstanceConfig;
import org.apache.helix.model.LeaderStandbySMD;
import org.apache.helix.model.Message;
import org.apache.helix.participant.statemachine.StateModel;
import org.apache.helix.participant.statemachine.StateModelFactory;
import org.apache.helix.participant.statemachine.StateModelInfo;
import org.apache.helix.participant.statemachine.Transition;

/** The processes of a Helix cluster: {@code found|control|hold ZOOKEEPER NAME...}. */
public final class HelixRoles {
    private static final String CLUSTER = "helix";

    private HelixRoles() {}

    public static void main(String[] args) throws Exception {
        String zookeeper = args[1];
        List<String> names = List.of(args).subList(2, args.length);
        switch (args[0]) {
            case "found":
                found(zookeeper, names);
                System.exit(0);
                break;
            case "control":
                manager(zookeeper, names.get(0), InstanceType.CONTROLLER).connect();
                break;
            case "hold":
                for (String name : names) {
                    hold(zookeeper, name);
                }
                break;
            default:
                throw new IllegalArgumentException("there is no role called " + args[0]);
        }
        System.out.println("connected");
        Thread.currentThread().join();
    }

    private static HelixManager manager(String zookeeper, String name, InstanceType type) {
        return HelixManagerFactory.getZKHelixManager(CLUSTER, name, type, zookeeper);
    }

    private static void found(String zookeeper, List<String> names) {
        HelixAdmin admin = new ZKHelixAdmin.Builder().setZkAddress(zookeeper).build();
        admin.addCluster(CLUSTER);
        admin.addStateModelDef(CLUSTER, LeaderStandbySMD.name, LeaderStandbySMD.build());
        for (String name : names) {
            InstanceConfig config = new InstanceConfig(name);
            config.setHostName("127.0.0.1");
            config.setPort("0");
            admin.addInstance(CLUSTER, config);
        }
    }

    /** Joins as a participant, which on SIGTERM stays until it has handed over all that it leads. */
    private static void hold(String zookeeper, String name) throws Exception {
        AtomicInteger leaderships = new AtomicInteger();
        HelixManager manager = manager(zookeeper, name, InstanceType.PARTICIPANT);
        StateModelFactory<Replica> replicas = new StateModelFactory<>() {
            @Override
            public Replica createNewStateModel(String resource, String partition) {
                return new Replica(name + " " + partition, leaderships);
            }
        };
        manager.getStateMachineEngine().registerStateModelFactory(LeaderStandbySMD.name, replicas);
        manager.connect();
        HelixAdmin admin = manager.getClusterManagmentTool();
        admin.setInstanceOperation(CLUSTER, name, InstanceOperation.ENABLE);
        Runtime.getRuntime().addShutdownHook(new Thread(() -> {
            admin.setInstanceOperation(CLUSTER, name, InstanceOperation.DISABLE);
            try {
                while (leaderships.get() > 0) {
                    Thread.sleep(1);
                }
            } catch (InterruptedException interrupted) {
                Thread.currentThread().interrupt();
            }
            manager.disconnect();
        }));
    }

    /** Holds no records, and prints each state that it takes. */
    @StateModelInfo(initialState = "OFFLINE", states = {"LEADER", "STANDBY", "OFFLINE", "DROPPED"})
    public static final class Replica extends StateModel {
        private final String name;
        private final AtomicInteger leaderships;
        private boolean leads;

        Replica(String name, AtomicInteger leaderships) {
            this.name = name;
            this.leaderships = leaderships;
        }

        @Transition(from = "*", to = "*")
        public void onTransition(Message message, NotificationContext context) {
            take(message.getToState());
        }

        @Override
        public void reset() {
            take("OFFLINE");
        }

        private synchronized void take(String state) {
            boolean led = leads;
            leads = state.equals("LEADER");
            leaderships.addAndGet(Boolean.compare(leads, led));
            System.out.println("state " + System.currentTimeMillis() + " " + name + " " + state);
        }
    }
}
