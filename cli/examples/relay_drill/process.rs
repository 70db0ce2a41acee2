//! Child processes that cannot outlive the drill, and waiting for things to happen.

use std::fs::{self, File};
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};

const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// Generous, for a busy machine. Only a failure takes this long.
pub const PATIENCE: Duration = Duration::from_secs(60);
/// RabbitMQ starts in seconds, but took a minute on a machine that was compiling.
const START_PATIENCE: Duration = Duration::from_secs(180);

/// Leads a process group of its own, all of which is killed when this is dropped.
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    pub fn start(command: &mut Command, log: PathBuf) -> anyhow::Result<Self> {
        let file = File::create(&log)?;
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(command, 0);
        let child = command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file).spawn();
        Ok(Self { child: child.with_context(|| format!("cannot start {:?}", command.get_program()))?, log })
    }

    /// Runs a command to its end, which must be a success.
    pub async fn run(command: &mut Command, log: PathBuf) -> anyhow::Result<()> {
        let mut process = Self::start(command, log)?;
        ensure!(process.exit().await?.success(), "{:?} failed: {}", command.get_program(), process.log());
        Ok(())
    }

    pub fn signal(&mut self, name: &str) {
        // Once the child is reaped, its id may be another process's.
        if self.is_running() {
            let kill = format!("kill -s {name} -- -{}", self.child.id());
            _ = Command::new("sh").args(["-c", &kill]).stderr(Stdio::null()).status();
        }
    }

    pub fn is_running(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    pub async fn exit(&mut self) -> anyhow::Result<ExitStatus> {
        wait_until("a process to exit", PATIENCE, async || !self.is_running()).await?;
        Ok(self.child.wait()?)
    }

    pub async fn terminate(&mut self) -> anyhow::Result<ExitStatus> {
        self.signal("TERM");
        self.exit().await
    }

    /// Waits until `is_ready`, and fails at once if the process dies first.
    pub async fn ready(
        &mut self,
        name: &str,
        mut is_ready: impl AsyncFnMut(&Self) -> bool,
    ) -> anyhow::Result<()> {
        let waited =
            wait_until(name, START_PATIENCE, async || !self.is_running() || is_ready(self).await).await;
        ensure!(waited.is_ok() && self.is_running(), "{name} did not start:\n{}", self.log());
        Ok(())
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// The most resident memory that the process has ever had.
    pub fn peak_mebibytes(&self) -> anyhow::Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id()));
        let status = status.context("measuring memory needs Linux's /proc")?;
        let line =
            status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("the process is dead")?;
        Ok(line.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.signal("KILL");
        _ = self.child.wait();
    }
}

pub async fn wait_until(
    what: &str,
    limit: Duration,
    mut has_happened: impl AsyncFnMut() -> bool,
) -> anyhow::Result<()> {
    let started = Instant::now();
    while !has_happened().await {
        if started.elapsed() > limit {
            bail!("waited {limit:?} for {what}");
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    Ok(())
}

/// Different loopback ports that were free a moment ago.
pub fn free_ports<const N: usize>() -> anyhow::Result<[u16; N]> {
    let mut listeners = Vec::new();
    let mut ports = [0; N];
    for port in &mut ports {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        *port = listener.local_addr()?.port();
        listeners.push(listener);
    }
    Ok(ports)
}

#[cfg(unix)]
pub async fn interrupted() -> anyhow::Result<()> {
    use tokio::signal::unix::{SignalKind, signal};
    let kinds = [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup(), SignalKind::quit()];
    let mut signals = kinds.into_iter().map(signal).collect::<Result<Vec<_>, _>>()?;
    futures_util::future::select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
    Ok(())
}

#[cfg(not(unix))]
pub async fn interrupted() -> anyhow::Result<()> {
    bail!("the drill needs a Unix system")
}
