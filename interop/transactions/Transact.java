import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.InvalidProducerEpochException;
import org.apache.kafka.common.errors.ProducerFencedException;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** The story that clients.test.ts describes. */
public class Transact {
  public static void main(String[] args) {
    var name = args[1];
    var partition = new TopicPartition(name, 0);
    Map<String, Object> writing = Map.of("bootstrap.servers", args[0], "transactional.id", name);
    Map<String, Object> reading = Map.of(
        "bootstrap.servers", args[0], "group.id", name, "isolation.level", "read_committed", "enable.auto.commit", false);
    try (var first = new KafkaProducer<>(writing, new StringSerializer(), new StringSerializer());
        var second = new KafkaProducer<>(writing, new StringSerializer(), new StringSerializer());
        var consumer = new KafkaConsumer<>(reading, new StringDeserializer(), new StringDeserializer())) {
      first.initTransactions();
      begin(first, name, "committed");
      first.sendOffsetsToTransaction(Map.of(partition, new OffsetAndMetadata(1)), consumer.groupMetadata());
      first.commitTransaction();

      begin(first, name, "aborted");
      first.sendOffsetsToTransaction(Map.of(partition, new OffsetAndMetadata(2)), consumer.groupMetadata());
      first.abortTransaction();

      begin(first, name, "zombie");
      second.initTransactions();
      try {
        first.commitTransaction();
      } catch (ProducerFencedException | InvalidProducerEpochException expected) {
        System.out.println("fenced");
      }
      begin(second, name, "last");
      second.commitTransaction();

      System.out.println("offset " + consumer.committed(Set.of(partition)).get(partition).offset());
      consumer.assign(List.of(partition));
      consumer.seek(partition, 0);
      var values = new ArrayList<String>();
      while (!values.contains("last")) consumer.poll(Duration.ofSeconds(1)).forEach(record -> values.add(record.value()));
      values.forEach(value -> System.out.println("read " + value));
    }
  }

  static void begin(KafkaProducer<String, String> producer, String topic, String value) {
    producer.beginTransaction();
    producer.send(new ProducerRecord<>(topic, value));
    producer.flush();
  }
}
