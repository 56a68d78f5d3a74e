import http.client
import socketserver
import struct
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import batched

SDP = b"v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=camera\r\nt=0 0\r\nm=video 0 RTP/AVP 33\r\na=control:track\r\n"


@contextmanager
def run_server(handler_class, server_class=ThreadingHTTPServer):
    """Yield a server on a free loopback port, which runs in a background thread."""
    with server_class(("127.0.0.1", 0), handler_class) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@contextmanager
def serve_http(data, *, is_endless=False):
    """Yield a loopback URL with a password."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if data else 404)
            if not is_endless:
                self.send_header("Content-Length", len(data))
            self.end_headers()
            with suppress(OSError):
                self.wfile.write(data)
                while is_endless:
                    self.wfile.write(data)

        def log_message(self, *arguments):
            pass

    with run_server(Handler) as server:
        yield f"http://user:secret@127.0.0.1:{server.server_port}/camera?password=secret"


@contextmanager
def serve_rtsp(data):
    """Yield a loopback URL with a password, which plays the MPEG-TS `data` once, as RTP interleaved in TCP."""

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            method = b""
            while method != b"PLAY":
                method, headers = self.rfile.readline().split()[0], http.client.parse_headers(self.rfile)
                body = SDP if method == b"DESCRIBE" else b""
                reply = f"RTSP/1.0 200 OK\r\nCSeq: {headers['CSeq']}\r\nSession: 1\r\nContent-Length: {len(body)}\r\n"
                self.wfile.write(f"{reply}Transport: RTP/AVP/TCP;interleaved=0-1\r\n\r\n".encode() + body)
            for index, payload in enumerate(batched(data, 7 * 188, strict=False)):
                self.wfile.write(
                    struct.pack(">cBHBBHII", b"$", 0, len(payload) + 12, 0x80, 33, index, 0, 1) + bytes(payload)
                )

    with run_server(Handler, socketserver.ThreadingTCPServer) as server:
        yield f"rtsp://user:secret@127.0.0.1:{server.server_address[1]}/camera"
