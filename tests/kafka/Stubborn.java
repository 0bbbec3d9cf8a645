import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.TreeSet;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Uses a consumer group or a transaction, and tries again at once after each error. */
public class Stubborn {
    /** Takes the bootstrap server, "group" or "transaction", the client id, and the seconds. */
    public static void main(String[] args) {
        Runnable attempt;
        if (args[1].equals("group")) {
            Map<String, Object> settings =
                Map.of("bootstrap.servers", args[0], "client.id", args[2], "group.id", "any");
            var consumer =
                new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer());
            consumer.subscribe(List.of("jobs"));
            attempt = () -> consumer.poll(Duration.ofMillis(100));
        } else {
            Map<String, Object> settings =
                Map.of("bootstrap.servers", args[0], "client.id", args[2], "transactional.id", "any");
            var producer =
                new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer());
            attempt = producer::initTransactions;
        }
        var errors = new TreeSet<String>();
        long end = System.nanoTime() + Duration.ofSeconds(Long.parseLong(args[3])).toNanos();
        while (System.nanoTime() < end || errors.isEmpty()) {
            try {
                attempt.run();
            } catch (KafkaException | IllegalStateException error) {
                errors.add(error + " " + error.getCause());
            }
        }
        errors.forEach(System.out::println);
        System.exit(0);
    }
}
