import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.*;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.stream.Collectors;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.*;

/** Kafka's own client, behind the command line that ../clients.ts describes. */
public class JavaClient {
  static final BufferedReader input = new BufferedReader(new InputStreamReader(System.in, UTF_8));

  public static void main(String[] args) throws Exception {
    var config = new HashMap<String, Object>(Map.of("bootstrap.servers", args[1]));
    if (args[0].equals("produce")) produce(config, args[2], args[3]);
    else consume(config, args[2], args[3], List.of(args).subList(4, args.length));
  }

  static void produce(Map<String, Object> config, String topic, String codec) throws Exception {
    config.put("compression.type", codec);
    // Large enough for several blocks of snappy or lz4 in a batch.
    config.put("batch.size", 256 * 1024);
    config.put("linger.ms", 200);
    try (var producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer())) {
      var sent = new ArrayList<Future<RecordMetadata>>();
      for (var line : input.lines().toList()) {
        var fields = line.split("\t");
        var record = new ProducerRecord<>(topic, fields[0], fields[1]);
        record.headers().add("origin", "interop".getBytes(UTF_8));
        sent.add(producer.send(record));
      }
      for (var acknowledgement : sent) acknowledgement.get();
    }
  }

  static void consume(Map<String, Object> config, String group, String protocol, List<String> topics) {
    config.putAll(Map.of("group.id", group, "auto.offset.reset", "earliest", "auto.commit.interval.ms", 500));
    if (protocol.equals("kip848")) {
      config.put("group.protocol", "consumer");
    } else {
      var assignor = protocol.equals("eager") ? RangeAssignor.class : CooperativeStickyAssignor.class;
      config.put("partition.assignment.strategy", assignor.getName());
      config.putAll(Map.of("session.timeout.ms", 10_000, "heartbeat.interval.ms", 500));
    }
    var inputClosed = CompletableFuture.runAsync(() -> input.lines().count());
    try (var consumer = new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer())) {
      consumer.subscribe(topics, new Ownership());
      while (!inputClosed.isDone()) {
        for (var record : consumer.poll(Duration.ofMillis(100))) {
          var origin = new String(record.headers().lastHeader("origin").value(), UTF_8);
          System.out.print(String.join("\t", "record", "" + record.partition(), "" + record.offset(), record.key(),
              record.value(), origin + "\n"));
        }
      }
    }
  }

  static class Ownership implements ConsumerRebalanceListener {
    final Set<TopicPartition> owned = new HashSet<>();

    public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
      owned.addAll(partitions);
      report();
    }

    public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
      owned.removeAll(partitions);
      report();
    }

    void report() {
      var numbers = owned.stream().map(each -> "" + each.partition()).collect(Collectors.joining(","));
      System.out.print("owns\t" + System.currentTimeMillis() + "\t" + numbers + "\n");
    }
  }
}
