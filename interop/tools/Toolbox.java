import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.lang.reflect.InvocationTargetException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.kafka.common.utils.internals.Exit;

/** Runs Kafka's tools one after another in one JVM. Each line of input is a call, and each line of output its outcome. */
public class Toolbox {
  public record Call(String mainClass, String[] args, String input) {}

  static class Exited extends Error {}

  static final List<Runnable> shutdownHooks = new ArrayList<>();
  static Integer exitCode;

  public static void main(String[] ignored) throws Exception {
    var json = new ObjectMapper();
    var calls = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    var outcomes = System.out;
    Exit.setShutdownHookAdder((name, hook) -> shutdownHooks.add(hook));
    Exit.setExitProcedure((code, message) -> {
      // A tool that catches everything would exit a second time.
      if (exitCode == null) exitCode = code;
      throw new Exited();
    });
    for (String line; (line = calls.readLine()) != null;) {
      outcomes.println(json.writeValueAsString(run(json.readValue(line, Call.class))));
    }
  }

  static Map<String, Object> run(Call call) throws Exception {
    var stdout = new ByteArrayOutputStream();
    var stderr = new ByteArrayOutputStream();
    System.setIn(new ByteArrayInputStream(call.input.getBytes(UTF_8)));
    System.setOut(new PrintStream(stdout, true, UTF_8));
    System.setErr(new PrintStream(stderr, true, UTF_8));
    exitCode = null;
    try {
      Class.forName(call.mainClass).getMethod("main", String[].class).invoke(null, (Object) call.args);
    } catch (InvocationTargetException thrown) {
      if (exitCode == null) {
        thrown.getCause().printStackTrace();
        exitCode = 1;
      }
    }
    shutdownHooks.forEach(Runnable::run);
    shutdownHooks.clear();
    return Map.of("code", exitCode == null ? 0 : exitCode, "stdout", stdout.toString(UTF_8), "stderr", stderr.toString(UTF_8));
  }
}
