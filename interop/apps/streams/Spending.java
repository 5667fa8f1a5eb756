import java.time.Duration;
import java.util.Map;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.processor.StateRestoreListener;

/**
 * Keeps the number and the sum of each region's orders, by the minute. An order is `CUSTOMER AMOUNT`, and the table of
 * customers gives each one's region. Every order yields one record: `REGION@WINDOW` with `COUNT SUM`.
 */
public class Spending {
  public static void main(String[] args) {
    var builder = new StreamsBuilder();
    builder.<String, String>stream("orders")
        .selectKey((id, order) -> word(order, 0))
        .repartition()
        .join(builder.<String, String>table("customers"), (order, region) -> region + " " + word(order, 1))
        .groupBy((customer, sale) -> word(sale, 0))
        .windowedBy(TimeWindows.ofSizeAndGrace(Duration.ofMinutes(1), Duration.ofDays(1)))
        .aggregate(() -> "0 0", (region, sale, total) -> add(total, word(sale, 1)), Materialized.as("totals"))
        .toStream((window, total) -> window.key() + "@" + window.window().start())
        .to("spending");

    var streams = new KafkaStreams(builder.build(), new StreamsConfig(Map.of(
        "bootstrap.servers", args[0],
        "state.dir", args[1],
        "application.id", "spending",
        "processing.guarantee", "exactly_once_v2",
        "default.key.serde", Serdes.StringSerde.class,
        "default.value.serde", Serdes.StringSerde.class,
        // With no cache every update is written, so one that is lost or repeated shows.
        "statestore.cache.max.bytes", 0,
        "consumer.session.timeout.ms", 6000,
        "consumer.heartbeat.interval.ms", 500)));
    streams.setGlobalStateRestoreListener(new StateRestoreListener() {
      public void onRestoreStart(TopicPartition partition, String store, long from, long to) {}

      public void onBatchRestored(TopicPartition partition, String store, long upTo, long count) {
        System.out.println("restored " + count + " of " + store);
      }

      public void onRestoreEnd(TopicPartition partition, String store, long count) {}
    });
    streams.start();
  }

  static String word(String text, int index) {
    return text.split(" ")[index];
  }

  static String add(String total, String amount) {
    return (Long.parseLong(word(total, 0)) + 1) + " " + (Long.parseLong(word(total, 1)) + Long.parseLong(amount));
  }
}
