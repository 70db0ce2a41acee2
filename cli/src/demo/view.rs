//! A run as it happens: a panel redrawn in place on a terminal, or one line a second in a pipe.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::time::Duration;

use console::{Style, Term, truncate_str};
use tidegate::{Priority, Snapshot};
use tokio::time::{MissedTickBehavior, interval_at};

use super::Output;
use super::load::Run;
use super::plan::{DEADLINE, Phase, Plan, SERVICE_TIME};
use super::tally::Counts;

const FRAMES_PER_SECOND: u32 = 5;

/// The columns that the panel needs for all its figures, and for a bar beside them.
const FULL_WIDTH: usize = 55;
const BAR_WIDTH: usize = 20;

pub struct View {
    term: Term,
    /// Whether standard output is for the view too. If not, the view shows only on a terminal.
    on_stdout: bool,
    /// The widths of the panel's lines on the screen.
    drawn: Vec<usize>,
}

/// The last second of a run.
struct Frame<'a> {
    run: &'a Run,
    elapsed: Duration,
    phase: &'a Phase,
    snapshot: Option<Snapshot>,
    classes: Vec<(Priority, Counts)>,
    /// The seconds that the counts cover.
    window: f64,
}

impl View {
    pub fn new(output: Output) -> Self {
        let on_stdout = output == Output::Full;
        Self { term: if on_stdout { Term::stdout() } else { Term::stderr() }, on_stdout, drawn: Vec::new() }
    }

    fn can_redraw(&self) -> bool {
        self.term.is_term() && !console::is_dumb()
    }

    pub fn introduce(&mut self, plan: &Plan, runs: usize) -> io::Result<()> {
        if !self.on_stdout && !self.term.is_term() {
            return Ok(());
        }
        let opening = plan.opening();
        let service = if plan.computes() {
            format!("one thread that computes for {:.1?} a request", opening.compute_time())
        } else {
            format!("{} workers of {} ms", opening.workers, SERVICE_TIME.as_millis())
        };
        writeln!(
            self.term,
            "Service: {service}, {:.0} requests a second.\n\
             Callers: {} requests, each given up after {} ms.\n\
             Runs:    {runs}, one for each limiter, lasting {:.0} s each. Ctrl-C stops early.\n",
            opening.capacity(),
            plan.requests().len(),
            DEADLINE.as_millis(),
            plan.duration().as_secs_f64().ceil()
        )
    }

    /// Returns when the run has finished, with the panel erased.
    pub async fn follow(&mut self, run: &Run) -> io::Result<()> {
        let (plan, origin) = (&run.progress.plan, run.progress.origin);
        let period = Duration::from_secs(1) / FRAMES_PER_SECOND;
        let mut frames = interval_at(origin + period, period);
        frames.set_missed_tick_behavior(MissedTickBehavior::Skip);
        let mut history = VecDeque::from([(Duration::ZERO, vec![Counts::default(); plan.classes().len()])]);
        let mut printed_second = 0;
        while !run.is_finished() {
            frames.tick().await;
            let elapsed = origin.elapsed();
            let total = |&wanted: &Priority| run.progress.tally().counts(|_, class| class == wanted);
            let totals: Vec<Counts> = plan.classes().iter().map(total).collect();
            let (since, before) = &history[0];
            let recent =
                totals.iter().zip(before).map(|(&now, &before)| now.combine(before, u64::wrapping_sub));
            let frame = Frame {
                run,
                elapsed,
                phase: &plan.phases()[plan.phase_index(elapsed.saturating_sub(period))],
                snapshot: run.engine.as_ref().map(|engine| engine.snapshot()),
                classes: plan.classes().iter().copied().zip(recent).collect(),
                window: (elapsed - *since).as_secs_f64(),
            };
            if self.can_redraw() {
                self.draw(&frame.panel(self.term.size().1.into(), self.term.features().colors_supported()))?;
            } else if self.on_stdout && elapsed.as_secs() > printed_second {
                printed_second = elapsed.as_secs();
                writeln!(self.term, "{}", frame.line())?;
            }
            history.push_back((elapsed, totals));
            if history.len() > FRAMES_PER_SECOND as usize {
                history.pop_front();
            }
        }
        match (self.can_redraw(), printed_second) {
            (true, _) => self.draw(&[]),
            (false, 0) => Ok(()),
            (false, _) => writeln!(self.term),
        }
    }

    /// A line that wrapped, or scrolled off the top, could not be erased: the panel is cut to the screen.
    fn draw(&mut self, lines: &[String]) -> io::Result<()> {
        let (height, width) = self.term.size();
        let (height, width) = (usize::from(height), usize::from(width).max(1));
        // A terminal that was narrowed since the last frame has rewrapped it.
        let rows: usize = self.drawn.drain(..).map(|drawn| drawn.div_ceil(width).max(1)).sum();
        let mut text = if rows > 0 { format!("\r\x1b[{rows}A\x1b[J") } else { String::new() };
        for line in lines.iter().take(height.saturating_sub(1)) {
            let line = truncate_str(line, width - 1, "");
            self.drawn.push(console::measure_text_width(&line));
            text.push_str(&line);
            text.push('\n');
        }
        self.term.write_all(text.as_bytes())
    }
}

impl Frame<'_> {
    /// Offered, succeeded, rejected and timed out, each a second.
    fn rates(&self, counts: Counts) -> [f64; 4] {
        [counts.offered(), counts.succeeded, counts.rejected, counts.timed_out]
            .map(|count| count as f64 / self.window)
    }

    /// The rate that tidegate allows the class, while it holds the class back at all.
    fn limit(&self, priority: Priority) -> Option<f64> {
        let class = self.snapshot.as_ref()?.classes.iter().find(|class| class.priority == priority)?;
        class.rate.is_finite().then_some(class.rate)
    }

    fn line(&self) -> String {
        let mut line =
            format!("{:<8} {:>3} s {:<8}", self.run.limiter, self.elapsed.as_secs(), self.phase.name);
        for &(class, counts) in &self.classes {
            let [offered, succeeded, ..] = self.rates(counts);
            line += &format!(" | {class} {succeeded:.0} of {offered:.0}/s ok");
            line.extend(self.limit(class).map(|limit| format!(", allowed {limit:.0}/s")));
        }
        line.extend(self.snapshot.iter().map(|snapshot| format!(" | {}", describe(snapshot).join(", "))));
        line
    }

    fn panel(&self, width: usize, colours: bool) -> Vec<String> {
        let style = Style::new().force_styling(colours && std::env::var_os("NO_COLOR").is_none());
        let row = |name: &str, [offered, succeeded, rejected, timed_out, limit]: [String; 5]| {
            if width < FULL_WIDTH {
                format!("{name:<8} {offered:>7} {succeeded:>9} {limit:>7}")
            } else {
                format!("{name:<8} {offered:>8} {succeeded:>9} {rejected:>8} {timed_out:>9} {limit:>7}")
            }
        };
        let title = format!("limiter: {}   phase: {}", self.run.limiter, self.phase.name);
        let total = self.run.progress.plan.duration().as_secs_f64().ceil();
        let elapsed = self.elapsed.as_secs_f64().floor().min(total);
        let mut lines = vec![
            style.clone().bold().apply_to(title).to_string(),
            format!("{elapsed} s of {total}, capacity {:.0}/s", self.phase.capacity()),
            String::new(),
            row("a second", ["offered", "succeeded", "refused", "timed out", "allowed"].map(String::from)),
        ];
        for &(class, counts) in &self.classes {
            let [offered, succeeded, rejected, timed_out] =
                self.rates(counts).map(|rate| format!("{rate:.0}"));
            let limit = self.limit(class).map_or("-".into(), |limit| format!("{limit:.0}"));
            let mut line = row(class.as_str(), [offered, succeeded, rejected, timed_out, limit]);
            if width > FULL_WIDTH + BAR_WIDTH + 1 {
                line += &format!("  {}", bar(counts, &style));
            }
            lines.push(line);
        }
        if let Some(snapshot) = &self.snapshot {
            lines.push(String::new());
            lines.extend(describe(snapshot));
        }
        lines
    }
}

fn describe(Snapshot { signal, classes, .. }: &Snapshot) -> [String; 2] {
    let mode = signal.mode.map_or("-".into(), |mode| mode.to_string());
    let limit = signal.concurrency_limits[1].map_or("-".into(), |limit| limit.to_string());
    let waiting: u64 = classes.iter().map(|class| class.waiters).sum();
    let shown = |latency: Option<Duration>| {
        latency.map_or("-".into(), |latency| format!("{:.0} ms", latency.as_secs_f64() * 1e3))
    };
    [
        format!("mode {mode}, limit {limit}, waiting {waiting}"),
        format!(
            "in flight {}, p50 {}, baseline {}",
            signal.in_flight,
            shown(signal.latency_p50),
            shown(signal.baseline)
        ),
    ]
}

/// The shares that succeeded (`#`), were rejected (`-`) and timed out (`x`).
fn bar(counts: Counts, style: &Style) -> String {
    let cells =
        |count: u64| (BAR_WIDTH as f64 * count as f64 / counts.offered().max(1) as f64).round() as usize;
    let (served, answered) = (cells(counts.succeeded), cells(counts.succeeded + counts.rejected));
    format!(
        "{}{}{}",
        style.clone().green().apply_to("#".repeat(served)),
        style.clone().yellow().apply_to("-".repeat(answered - served)),
        style.clone().red().apply_to("x".repeat(cells(counts.offered()) - answered))
    )
}
