//! The lines of a recording file, whether it is gzipped or plain, whole or cut short.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};

use anyhow::ensure;
use flate2::bufread::GzDecoder;

const MAX_LINE_BYTES: u64 = 8 << 20;
/// Real recordings shrink 3 to 30 times.
const MAX_RATIO: u64 = 250;
/// So much may be inflated at any ratio.
const FREE_BYTES: u64 = 2 << 20;
const GZIP_FIRST_BYTE: u8 = 0x1F;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
/// A whole gzip file ends in its length, of which at most three bytes are zero. More zeros were
/// never written.
const MIN_PADDING: u64 = 4;
/// So many of them can be real: the last bits of a line, or the end of the trailer.
const MAX_REAL_ZEROS: u64 = 8;

/// The file's bytes, without the zeros that a file system leaves in place of data that it lost with
/// the power.
struct Unpadded<R> {
    input: R,
    /// How many bytes have been handed out.
    offset: u64,
    /// Zeros that have been taken from the input, and not yet handed out.
    zeros: u64,
    /// What is being handed out may be padding.
    is_in_padding: bool,
}

impl<R: BufRead> Unpadded<R> {
    fn take_zeros(&mut self) -> io::Result<()> {
        loop {
            let bytes = self.input.fill_buf()?;
            let length = bytes.len();
            let zeros = bytes.iter().take_while(|&&byte| byte == 0).count();
            self.input.consume(zeros);
            self.zeros += zeros as u64;
            if length == 0 {
                self.is_in_padding |= self.zeros >= MIN_PADDING;
                self.zeros = self.zeros.min(MAX_REAL_ZEROS);
            }
            if zeros < length || length == 0 {
                return Ok(());
            }
        }
    }
}

impl<R: BufRead> BufRead for Unpadded<R> {
    /// Zeros come one at a time, so that the decoder has delivered all that precedes the one at
    /// which it fails.
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.zeros == 0 && self.input.fill_buf()?.iter().all(|&byte| byte == 0) {
            self.take_zeros()?;
        }
        if self.zeros > 0 {
            return Ok(&[0]);
        }
        let bytes = self.input.fill_buf()?;
        let length = bytes
            .iter()
            .rposition(|&byte| byte != 0)
            .map_or(0, |last| last + 1);
        Ok(&bytes[..length])
    }

    fn consume(&mut self, length: usize) {
        self.offset += length as u64;
        if self.zeros > 0 {
            self.zeros -= length as u64;
        } else {
            self.input.consume(length);
        }
    }
}

impl<R: BufRead> Read for Unpadded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(buffer)?;
        self.consume(length);
        Ok(length)
    }
}

/// How the bytes that come next are read.
enum Decoding<R> {
    /// At the start, or between two gzip members.
    Undecided(Unpadded<R>),
    Plain(Unpadded<R>),
    Member(Box<BufReader<GzDecoder<Unpadded<R>>>>),
    Exhausted,
}

pub(super) struct Lines<R> {
    decoding: Decoding<R>,
    line: Vec<u8>,
    /// How many bytes have come out of gzip, and how many may have by now.
    inflated: u64,
    inflated_limit: u64,
    /// Where the last line starts or, in gzip, the member that holds it.
    pub offset: u64,
    /// No gzip checksum covers the last line.
    pub is_plain: bool,
    /// The file ends within a gzip member or a line.
    pub is_cut: bool,
    /// The last line reaches the cut, so it may be a fragment.
    pub may_be_fragment: bool,
}

impl<R: BufRead> Lines<R> {
    pub fn new(input: R) -> Self {
        Self {
            decoding: Decoding::Undecided(Unpadded {
                input,
                offset: 0,
                zeros: 0,
                is_in_padding: false,
            }),
            line: Vec::new(),
            inflated: 0,
            inflated_limit: FREE_BYTES,
            offset: 0,
            is_plain: false,
            is_cut: false,
            may_be_fragment: false,
        }
    }

    /// The line that `advance` found, without the space around it.
    pub fn line(&self) -> &[u8] {
        let line = self
            .line
            .strip_prefix(BYTE_ORDER_MARK)
            .unwrap_or(&self.line);
        let length = line
            .iter()
            .rposition(|&byte| byte != 0)
            .map_or(0, |last| last + 1);
        line[..length].trim_ascii()
    }

    /// Goes to the next line, which may be blank. False at the end, whole or not.
    pub fn advance(&mut self) -> anyhow::Result<bool> {
        self.line.clear();
        while !self.line.ends_with(b"\n") {
            let most_bytes = MAX_LINE_BYTES - self.line.len() as u64;
            self.decoding = match std::mem::replace(&mut self.decoding, Decoding::Exhausted) {
                Decoding::Undecided(input) => self.decide(input)?,
                Decoding::Plain(input) => self.read_plain(input, most_bytes)?,
                Decoding::Member(member) => self.read_member(member, most_bytes)?,
                Decoding::Exhausted => {
                    self.may_be_fragment = true;
                    return Ok(!self.line.is_empty());
                }
            };
            ensure!(
                (self.line.len() as u64) < MAX_LINE_BYTES,
                "a line is longer than {} MB",
                MAX_LINE_BYTES >> 20
            );
            ensure!(
                self.inflated < self.inflated_limit,
                "it inflates more than {MAX_RATIO} times"
            );
        }
        Ok(true)
    }

    fn decide(&mut self, mut input: Unpadded<R>) -> anyhow::Result<Decoding<R>> {
        // Looking for the end of the zeros would take for ever on /dev/zero.
        ensure!(
            input.offset > 0 || input.input.fill_buf()?.first() != Some(&0),
            "it starts with zeros"
        );
        self.offset = input.offset;
        let first = input.fill_buf()?.first().copied();
        self.is_plain = first != Some(GZIP_FIRST_BYTE);
        Ok(match first {
            None => Decoding::Exhausted,
            Some(GZIP_FIRST_BYTE) => {
                Decoding::Member(BufReader::with_capacity(64 << 10, GzDecoder::new(input)).into())
            }
            Some(_) => Decoding::Plain(input),
        })
    }

    fn read_plain(
        &mut self,
        mut input: Unpadded<R>,
        most_bytes: u64,
    ) -> anyhow::Result<Decoding<R>> {
        self.offset = input.offset;
        let length = input
            .by_ref()
            .take(most_bytes)
            .read_until(b'\n', &mut self.line)?;
        Ok(if length == 0 {
            Decoding::Exhausted
        } else {
            Decoding::Plain(input)
        })
    }

    fn read_member(
        &mut self,
        mut member: Box<BufReader<GzDecoder<Unpadded<R>>>>,
        most_bytes: u64,
    ) -> anyhow::Result<Decoding<R>> {
        let read = member
            .by_ref()
            .take(most_bytes)
            .read_until(b'\n', &mut self.line);
        let input = member.get_ref().get_ref();
        self.may_be_fragment = input.is_in_padding;
        match read {
            Ok(0) => Ok(Decoding::Undecided(member.into_inner().into_inner())),
            Ok(length) => {
                self.inflated += length as u64;
                self.inflated_limit = FREE_BYTES + MAX_RATIO * input.offset;
                Ok(Decoding::Member(member))
            }
            Err(error) if error.kind() == ErrorKind::UnexpectedEof || input.is_in_padding => {
                self.is_cut = true;
                Ok(Decoding::Exhausted)
            }
            Err(error) => Err(error.into()),
        }
    }
}
