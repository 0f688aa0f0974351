import java.util.concurrent.locks.LockSupport;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.v2.DiscardingSink;

/** A Flink job that runs until it is stopped, and uses next to no CPU. */
public final class Endless {
    public static void main(String[] args) throws Exception {
        StreamExecutionEnvironment env = StreamExecutionEnvironment.getExecutionEnvironment();
        env.fromSequence(0, Long.MAX_VALUE - 1).map(Endless::pause).sinkTo(new DiscardingSink<>());
        env.execute("endless");
    }

    private static Long pause(Long number) {
        LockSupport.parkNanos(50_000_000);
        return number;
    }
}
