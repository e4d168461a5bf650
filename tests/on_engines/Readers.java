import alluxio.AlluxioURI;
import alluxio.client.file.FileSystem;
import java.io.InputStream;
import java.util.Collections;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicInteger;

/** Reads the files /0, /1 and so on through Alluxio, over and over, and prints how fast. */
public final class Readers {
  private Readers() {}

  /** Takes the number of readers, the number of files, and the seconds to go on for. */
  public static void main(String[] arguments) throws Exception {
    int readers = Integer.parseInt(arguments[0]);
    int files = Integer.parseInt(arguments[1]);
    long seconds = Long.parseLong(arguments[2]);
    long end = System.currentTimeMillis() + 1000 * seconds;
    FileSystem alluxio = FileSystem.Factory.create();
    AtomicInteger opened = new AtomicInteger();
    Callable<Long> reader = () -> {
      byte[] buffer = new byte[1 << 20];
      long total = 0;
      while (System.currentTimeMillis() < end) {
        AlluxioURI next = new AlluxioURI("/" + opened.getAndIncrement() % files);
        try (InputStream file = alluxio.openFile(next)) {
          int length;
          while (System.currentTimeMillis() < end && (length = file.read(buffer)) >= 0) {
            total += length;
          }
        }
      }
      return total;
    };
    ExecutorService pool = Executors.newFixedThreadPool(readers);
    long bytes = 0;
    try {
      for (Future<Long> read : pool.invokeAll(Collections.nCopies(readers, reader))) {
        bytes += read.get();
      }
    } finally {
      pool.shutdownNow();
    }
    System.out.printf("%d MiB/s, %d files%n", (bytes >> 20) / seconds, opened.get());
  }
}
