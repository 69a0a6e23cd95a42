import java.io.File;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.Set;
import org.apache.curator.test.InstanceSpec;
import org.apache.curator.test.TestingServer;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.MiniYARNCluster;

/** HDFS, ZooKeeper and YARN's ResourceManager on loopback. Ends with its input. */
public class MiniCluster {
  public static void main(String[] arguments) throws Exception {
    Path folder = Path.of(arguments[0]);
    Configuration conf = new YarnConfiguration();
    MiniDFSCluster hdfs = new MiniDFSCluster.Builder(conf, folder.resolve("hdfs").toFile()).build();
    hdfs.waitActive();
    hdfs.getFileSystem().setPermission(new org.apache.hadoop.fs.Path("/"), new FsPermission((short) 0777));
    Map<String, Object> onLoopback = Map.of("clientPortAddress", "127.0.0.1");
    File data = folder.resolve("zookeeper").toFile();
    TestingServer zookeeper =
        new TestingServer(new InstanceSpec(data, -1, -1, -1, true, -1, -1, -1, onLoopback, "127.0.0.1"), true);
    conf.set("hadoop.registry.zk.quorum", zookeeper.getConnectString());

    // The services API and its application masters read their settings from the class path.
    save(conf, folder);
    MiniYARNCluster yarn = new MiniYARNCluster("yarn", 1, 0, 1, 1);
    yarn.init(conf);
    yarn.start();
    var labels = yarn.getResourceManager().getRMContext().getNodeLabelManager();
    labels.addToCluserNodeLabelsWithDefaultExclusivity(Set.of("gpu"));
    String web = conf.get(YarnConfiguration.RM_WEBAPP_ADDRESS);
    Files.writeString(folder.resolve("addresses"), hdfs.getURI() + " http://" + web);

    System.in.read();
    Runtime.getRuntime().halt(0);
  }

  static void save(Configuration conf, Path folder) throws Exception {
    try (var file = Files.newOutputStream(folder.resolve("conf/core-site.xml"))) {
      Configuration changed = new Configuration(false);
      for (String name : new String[] {"fs.defaultFS", "hadoop.registry.zk.quorum"}) {
        changed.set(name, conf.get(name));
      }
      changed.writeXml(file);
    }
  }
}
