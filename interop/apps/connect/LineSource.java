import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.connect.connector.Task;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.source.SourceConnector;
import org.apache.kafka.connect.source.SourceRecord;
import org.apache.kafka.connect.source.SourceTask;

/** Copies the lines of a growing file to a topic. Only Connect's stored offsets tell it where to carry on. */
public class LineSource extends SourceConnector {
  private Map<String, String> settings;

  @Override public String version() { return "1"; }
  @Override public void start(Map<String, String> settings) { this.settings = settings; }
  @Override public void stop() {}
  @Override public Class<? extends Task> taskClass() { return Copy.class; }
  @Override public List<Map<String, String>> taskConfigs(int tasksMax) { return List.of(settings); }

  @Override public ConfigDef config() {
    return new ConfigDef()
        .define("file", ConfigDef.Type.STRING, ConfigDef.Importance.HIGH, "The file to read")
        .define("topic", ConfigDef.Type.STRING, ConfigDef.Importance.HIGH, "The topic to write");
  }

  public static class Copy extends SourceTask {
    private Map<String, String> source;
    private String topic;
    private int copied;

    @Override public String version() { return "1"; }
    @Override public void stop() {}

    @Override public void start(Map<String, String> settings) {
      source = Map.of("file", settings.get("file"));
      topic = settings.get("topic");
      var stored = context.offsetStorageReader().offset(source);
      copied = stored == null ? 0 : ((Number) stored.get("lines")).intValue();
    }

    @Override public List<SourceRecord> poll() throws InterruptedException {
      Thread.sleep(100);
      var records = new ArrayList<SourceRecord>();
      try {
        var lines = Files.readAllLines(Path.of(source.get("file")));
        while (copied < lines.size()) {
          var line = lines.get(copied++);
          records.add(new SourceRecord(source, Map.of("lines", copied), topic, Schema.STRING_SCHEMA, line));
        }
      } catch (IOException error) {
        throw new UncheckedIOException(error);
      }
      return records;
    }
  }
}
