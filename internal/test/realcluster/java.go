package realcluster

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// QuickStartFlags returns JVM options that trade peak speed for half the start-up CPU time.
func QuickStartFlags() []string {
	return []string{
		"-Xmx512m", "-Xmn128m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData",
		"-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote",
	}
}

// homeFlags send to home whatever RocketMQ would write elsewhere. That includes the native
// libraries and keys that it unpacks as temporary files, which a killed JVM leaves behind.
func homeFlags(home string) []string {
	return []string{"-Duser.home=" + home, "-Djava.io.tmpdir=" + home, "-Dfile.encoding=UTF-8"}
}

// javaFlags returns the options that all of the cluster's JVMs share.
func (c *Cluster) javaFlags(jars string) []string {
	flags := []string{
		"-cp", c.confDir() + string(os.PathListSeparator) + jars,
		"-Drocketmq.home.dir=" + c.dir,
		"-Drocketmq.namesrv.addr=" + c.NamesrvAddr(),
	}
	for _, pkg := range []string{"java.nio", "sun.nio.ch", "jdk.internal.ref", "jdk.internal.misc"} {
		flags = append(flags, "--add-opens=java.base/"+pkg+"=ALL-UNNAMED")
	}
	return append(flags, c.tlsFlags()...)
}

func (c *Cluster) confDir() string { return filepath.Join(c.dir, "conf") }

// nodeCommand is the command line of a node.
func (c *Cluster) nodeCommand(n *node) *exec.Cmd {
	jars, tuning := c.classPath, QuickStartFlags()
	main := []string{"org.apache.rocketmq.namesrv.NamesrvStartup", "-c"}
	switch {
	case n == c.proxy:
		jars, main = c.proxyJars, []string{"-DRMQ_PROXY_HOME=" + c.dir, "org.apache.rocketmq.proxy.ProxyStartup", "-pc"}
		// A proxy discards its responses while more than the high mark waits to be written, by default 64 KiB.
		tuning = slices.Concat(tuning, []string{
			"-Dcom.rocketmq.remoting.write.buffer.high.water.mark=67108864", "-Dcom.rocketmq.remoting.write.buffer.low.water.mark=33554432",
		})
	case n.broker != nil:
		main = []string{"org.apache.rocketmq.broker.BrokerStartup", "-c"}
		if c.config.FullSpeed {
			tuning = []string{"-Xms4g", "-Xmx4g", "-XX:+UseG1GC"}
		}
	}
	return exec.Command("java", slices.Concat(tuning, homeFlags(n.dir), c.javaFlags(jars), c.config.JVMFlags,
		main, []string{filepath.Join(n.dir, nodeConf)})...)
}
