import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.serialization.StringDeserializer;

/** A member for the group tool to look at. It reads and commits until the JVM ends. Takes --bootstrap-server HOST:PORT GROUP PROTOCOL TOPIC. */
public class BackgroundMember {
  public static void main(String[] args) {
    Map<String, Object> settings = Map.of(
        "bootstrap.servers", args[1],
        "group.id", args[2],
        "group.protocol", args[3],
        "client.id", "member",
        "auto.offset.reset", "earliest",
        "auto.commit.interval.ms", 200);
    var thread = new Thread(() -> {
      try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
        consumer.subscribe(List.of(args[4]));
        while (true) consumer.poll(Duration.ofMillis(200));
      }
    });
    thread.setDaemon(true);
    thread.start();
  }
}
