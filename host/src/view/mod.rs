//! Shows a device or a recording in a browser, from a page that is inside the library.
//!
//! The viewer is one more reader of a device's streams, with a buffer of its own, and a page gets
//! only what it asks for. So neither a slow viewer nor a frozen page can cost a recording a frame.
//!
//! `server` and `http` let a page in, and `conversation` answers it. Everything that it shows comes
//! through a `tap`, from the `history` of a `live` stream or from a `stored` recording.

mod access;
mod channel;
mod columns;
mod conversation;
mod events;
mod health;
mod history;
mod http;
mod live;
mod picture;
mod protocol;
mod pyramid;
mod recorder;
mod server;
mod status;
mod stored;
mod sweep;
mod tap;

use std::fmt;
use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use access::Access;
use conversation::{Conversation, Subject};
use live::Live;
use recorder::PageRecorder;
use server::PageServer;
use stored::Stored;

use crate::acquire::{Lanes, Settings};
use crate::device::Device;
use crate::error::Error;
use crate::monitor::{Monitor, Monitoring};
use crate::progress::Progress;
use crate::recording::{MAX_PRE_ROLL, RecordOptions, Recording, Report};
use crate::signal::Probe;

/// How a device is shown.
#[derive(Clone, Debug, Default)]
pub struct ViewOptions {
    /// The lanes to start, if the samples are not running yet.
    pub lanes: Lanes,
    /// The probe whose sites the overview draws the channels on.
    pub probe: Option<Probe>,
    /// Lets pages start recordings. Without it they still show, mark and stop any that is running.
    pub record: Option<RecordControl>,
}

/// The recordings that pages may start.
#[derive(Clone, Debug)]
pub struct RecordControl {
    /// Each recording is a new folder directly inside this one. A page can write nowhere else.
    pub parent: PathBuf,
    /// The options of each recording. A page chooses only the `pre_roll`.
    pub options: RecordOptions,
    /// The longest pre-roll that a page can choose. This much of the stream is kept in memory, at
    /// 70 MB a second for 1,024 channels.
    pub max_pre_roll: Duration,
}

/// A recording that a page started, once it has ended.
#[derive(Debug)]
#[non_exhaustive]
pub struct Finished {
    /// Where it is.
    pub folder: PathBuf,
    /// What [`Recorder::finish`](crate::recording::Recorder::finish) gave.
    pub report: Result<Report, Error>,
}

/// A port of 127.0.0.1 that is held for a [`Viewer`].
#[derive(Debug)]
pub struct Port(TcpListener);

impl Port {
    /// Takes this port, or a free one for 0.
    pub fn bind(number: u16) -> Result<Self, Error> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, number));
        listener.map(Self).map_err(|cause| {
            Error::from(cause).context(format_args!(
                "cannot serve the page on port {number}; choose another"
            ))
        })
    }
}

/// Serves the page from threads of its own. Dropping it is like [`close`](Self::close).
pub struct Viewer {
    origin: String,
    access: Arc<Access>,
    server: Option<PageServer>,
    subject: Subject,
    monitoring: Option<Monitoring>,
}

impl Viewer {
    /// Starts the device's streams, or joins them, and shows them.
    pub fn of_device(
        device: &Arc<Device>,
        port: Port,
        options: ViewOptions,
    ) -> Result<Self, Error> {
        let control = options.record.as_ref();
        if control.is_some_and(|control| control.max_pre_roll > MAX_PRE_ROLL) {
            let most = MAX_PRE_ROLL.as_secs();
            return Err(Error::argument(format_args!(
                "a pre-roll can be at most {most} s"
            )));
        }
        let settings = Settings {
            lanes: options.lanes,
            history: control.map_or(Duration::ZERO, |control| control.max_pre_roll),
            ..Settings::default()
        };
        let slots = control.map_or(&[][..], |control| &control.options.ttl_slots);
        crate::recording::make_inputs(device, slots)?;
        let monitor = Monitor::start(device, &settings, None)?;
        let recorder = PageRecorder::new(options.record);
        let live = Arc::new(Live::new(
            device,
            monitor.signal()?,
            monitor.handle(),
            options.probe,
            recorder,
        ));
        let (taker, ender) = (live.clone(), live.clone());
        let take = move |update: crate::monitor::Update| {
            taker.take(update);
            Ok(())
        };
        let monitoring = monitor.spawn("kdi-view-read", take, move |outcome| ender.end(outcome))?;
        Self::serve(port, Subject::Live(live), Some(monitoring))
    }

    /// Shows a recording, as far as it had been written when it was opened. Its digital stream may
    /// have to be read first, which `progress` can watch.
    pub fn of_recording(
        recording: Recording,
        port: Port,
        progress: Progress,
    ) -> Result<Self, Error> {
        Self::serve(
            port,
            Subject::Stored(Arc::new(Stored::new(recording, progress)?)),
            None,
        )
    }

    fn serve(
        Port(listener): Port,
        subject: Subject,
        monitoring: Option<Monitoring>,
    ) -> Result<Self, Error> {
        let access = Arc::new(Access::new()?);
        Ok(Self {
            origin: format!("http://{}", listener.local_addr()?),
            server: Some(PageServer::start(
                listener,
                access.clone(),
                subject.clone(),
            )?),
            subject,
            access,
            monitoring,
        })
    }

    /// The page's address. Whoever on this machine knows it can use the page.
    pub fn address(&self) -> String {
        format!("{}/{}/", self.origin, self.access.secret)
    }

    /// Opens the page in the user's browser, without putting its address on a command line.
    pub fn open_browser(&self) -> Result<(), Error> {
        let ticket = format!("{}/{}", self.origin, self.access.issue_ticket()?);
        open::that_detached(ticket)
            .map_err(|cause| Error::from(cause).context("cannot open a browser"))
    }

    /// Where the recording that a page started is being written, while it is.
    pub fn recording_folder(&self) -> Option<PathBuf> {
        match &self.subject {
            Subject::Live(live) => live.recorder.folder(),
            Subject::Stored(_) => None,
        }
    }

    /// The recordings from pages that have ended since the last call.
    pub fn finished(&self) -> Vec<Finished> {
        match &self.subject {
            Subject::Live(live) => live.recorder.take_finished(),
            Subject::Stored(_) => Vec::new(),
        }
    }

    /// Whether the device's stream has ended or failed. The page says so, and can still be used.
    pub fn has_ended(&self) -> bool {
        self.monitoring.as_ref().is_some_and(Monitoring::is_over)
    }

    /// Stops serving, and closes any recording that a page started: see [`finished`](Self::finished).
    /// It gives the error that ended the device's stream, if one did.
    pub fn close(&mut self) -> Result<(), Error> {
        self.server = None;
        if let Subject::Live(live) = &self.subject {
            live.recorder.stop();
        }
        self.monitoring.as_mut().map_or(Ok(()), Monitoring::finish)
    }

    /// Answers an HTTP head and then requests, as a connection would, for fuzzing.
    #[doc(hidden)]
    pub fn rehearse(&self, head: &[u8], requests: &[&[u8]]) -> (Option<String>, Vec<Vec<u8>>) {
        let route = http::route(head, &self.access.secret, |_| false);
        let mut conversation = Conversation::new(self.subject.clone());
        let replies = requests.iter().map(|request| conversation.answer(request));
        let text = route.map(|(http::Route::Reply(text) | http::Route::Socket(text))| text);
        (text, replies.collect())
    }
}

impl Drop for Viewer {
    fn drop(&mut self) {
        let _ = self.close();
    }
}

/// It leaves out the secret.
impl fmt::Debug for Viewer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Viewer").field(&self.origin).finish()
    }
}
