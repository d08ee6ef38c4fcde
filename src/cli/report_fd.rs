//! The descriptor on which `exec` reports. It gets one line, which must tell whether the exec itself worked.

use crate::{Code, Error, Result, base::sys};
use serde_json::Value;
use std::{
    fs::File,
    io::{self, Seek, SeekFrom, Write},
};

pub(super) struct ReportFd {
    /// It closes with the exec.
    file: Option<File>,
    /// The executor writes there too, so the report must be out before it starts.
    is_standard_stream: bool,
    /// Where a report of success begins that can be taken back.
    written_at: Option<u64>,
}

impl ReportFd {
    pub(super) fn claim(number: Option<i32>) -> Result<Self> {
        let claim = |number: i32| {
            sys::inherited_file(number)
                .map_err(|error| Error::new(Code::Usage, format!("--report-fd {number}: {error}")))
        };
        Ok(Self {
            file: number.map(claim).transpose()?,
            is_standard_stream: number.is_some_and(|number| number <= 2),
            written_at: None,
        })
    }

    /// After the exec, nothing of ours is left to write.
    pub(super) fn report_unless_exec_fails(&mut self, report: &Value) -> io::Result<()> {
        let Some(file) = &mut self.file else { return Ok(()) };
        let line = format!("{report}\n");
        let metadata = file.metadata()?;
        if metadata.is_file() {
            // A file may be read as soon as the executor ends, so it can't wait for a messenger.
            self.written_at = Some(metadata.len());
        } else if !self.is_standard_stream
            && let Ok(messenger) = sys::leave_messenger(file, line.as_bytes())
        {
            *file = messenger;
            return Ok(());
        }
        file.write_all(line.as_bytes())
    }

    /// For an executor that has started as our child.
    pub(super) fn report_now(self, report: &Value) -> io::Result<()> {
        self.file.map_or(Ok(()), |mut file| file.write_all(format!("{report}\n").as_bytes()))
    }

    pub(super) fn report_failure(self, report: &Value) {
        let Some(mut file) = self.file else { return };
        if let Some(start) = self.written_at {
            _ = file.set_len(start).and_then(|()| file.seek(SeekFrom::Start(start)));
        }
        // The status and stderr say it too.
        _ = file.write_all(format!("{report}\n").as_bytes());
    }
}
