//! Stands in for the sidecar that introduces a CSI plugin to the kubelet, which Fluid does not build itself.
//!
//! The kubelet sends the socket's path as its `:authority`, which the h2 crate refuses. So this writes the frames
//! itself.

use std::{
    io::{self, Read, Write},
    os::unix::net::{UnixListener, UnixStream},
    path::Path,
    thread,
};

/// The fields of the kubelet's `PluginInfo`, in order: the type, the name, the endpoint and a version.
const PLUGIN_INFO: [&str; 4] =
    ["CSIPlugin", "fuse.csi.fluid.io", "/var/lib/kubelet/csi-plugins/fuse.csi.fluid.io/csi.sock", "1.0.0"];

const DATA: u8 = 0;
const HEADERS: u8 = 1;
const SETTINGS: u8 = 4;
const END_STREAM: u8 = 1;
const ACK: u8 = 1;
const END_HEADERS: u8 = 4;
/// These are `:status: 200` with the content type, and `grpc-status: 0`, in HPACK.
const HEAD: &[u8] = b"\x88\x0f\x10\x10application/grpc";
const TRAILERS: &[u8] = b"\x00\x0bgrpc-status\x010";

/// Answers on a socket in a kubelet's `plugins_registry`, until the process ends.
pub fn serve(socket: &Path) {
    let listener = UnixListener::bind(socket).unwrap();
    // Each connection ends with an error, when the kubelet closes it.
    thread::spawn(move || listener.incoming().flatten().for_each(|stream| drop(answer(&stream))));
}

fn answer(mut stream: &UnixStream) -> io::Result<()> {
    let mut preface = [0; 24];
    stream.read_exact(&mut preface)?;
    send(stream, SETTINGS, 0, [0; 4], &[])?;
    loop {
        let mut header = [0; 9];
        stream.read_exact(&mut header)?;
        let [_, high, low, kind, flags, id @ ..] = header;
        let mut payload = vec![0; u16::from_be_bytes([high, low]).into()];
        stream.read_exact(&mut payload)?;
        if kind == SETTINGS && flags & ACK == 0 {
            send(stream, SETTINGS, ACK, id, &[])?;
        } else if kind == DATA && !payload.is_empty() {
            // `GetInfo` has an empty request, and `NotifyRegistrationStatus` an empty reply.
            let fields = if payload == grpc_message(&[]) { &PLUGIN_INFO[..] } else { &[] };
            send(stream, HEADERS, END_HEADERS, id, HEAD)?;
            send(stream, DATA, 0, id, &grpc_message(fields))?;
            send(stream, HEADERS, END_HEADERS | END_STREAM, id, TRAILERS)?;
        }
    }
}

fn send(mut stream: &UnixStream, kind: u8, flags: u8, id: [u8; 4], payload: &[u8]) -> io::Result<()> {
    let length = u32::try_from(payload.len()).unwrap().to_be_bytes();
    stream.write_all(&[&length[1..], &[kind, flags], &id, payload].concat())
}

/// Encodes short strings as the fields 1, 2 and so on of a protocol buffer, in a gRPC frame.
fn grpc_message(fields: &[&str]) -> Vec<u8> {
    let mut message = Vec::new();
    for (field, number) in fields.iter().zip(1_u8..) {
        message.extend([number << 3 | 2, field.len().try_into().unwrap()]);
        message.extend(field.bytes());
    }
    let length = u32::try_from(message.len()).unwrap().to_be_bytes();
    [&[0][..], &length, &message].concat()
}
