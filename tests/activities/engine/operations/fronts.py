"""Servers on loopback that stand between a worker and the world: a TLS proxy and an OTLP receiver."""

import asyncio
import ssl
import threading
from contextlib import asynccontextmanager, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import hpack
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


def _certificates(folder):
    """Write ca.pem, and one leaf.pem with its leaf.key that both ends present."""
    keys = {name: ec.generate_private_key(ec.SECP256R1()) for name in ("ca", "leaf")}
    for name, key in keys.items():
        certificate = (
            x509.CertificateBuilder(
                x509.Name.from_rfc4514_string("CN=ca"),
                x509.Name.from_rfc4514_string(f"CN={name}"),
                key.public_key(),
                x509.random_serial_number(),
                datetime.now(UTC) - timedelta(days=1),
                datetime.now(UTC) + timedelta(days=1),
            )
            .add_extension(x509.BasicConstraints(name == "ca", None), True)
            .add_extension(x509.SubjectAlternativeName([x509.DNSName("temporal.test")]), False)
            .sign(keys["ca"], hashes.SHA256())
        )
        (folder / f"{name}.pem").write_bytes(certificate.public_bytes(serialization.Encoding.PEM))
    formats = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    (folder / "leaf.key").write_bytes(keys["leaf"].private_bytes(*formats))


@asynccontextmanager
async def tls_proxy(target, folder):
    """Demand a client certificate. Give the variables that reach the proxy, and each request's headers."""
    _certificates(folder)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "leaf.pem", folder / "leaf.key")
    context.load_verify_locations(folder / "ca.pem")
    context.verify_mode = ssl.CERT_REQUIRED
    context.set_alpn_protocols(["h2"])
    requests = []

    async def inbound(reader, writer):
        decoder = hpack.Decoder()
        writer.write(await reader.readexactly(24))  # HTTP/2's preface.
        while True:
            head = await reader.readexactly(9)
            body = await reader.readexactly(int.from_bytes(head[:3]))
            if head[3] == 1:
                requests.append(dict(decoder.decode(body)))
            writer.write(head + body)

    async def outbound(reader, writer):
        while chunk := await reader.read(65536):
            writer.write(chunk)

    async def relay(reader, writer):
        far_reader, far_writer = await asyncio.open_connection(*target.split(":"))
        with suppress(OSError, EOFError):
            await asyncio.gather(inbound(reader, far_writer), outbound(far_reader, writer))
        writer.close()
        far_writer.close()

    server = await asyncio.start_server(relay, "127.0.0.1", 0, ssl=context)
    env = {
        "TEMPORAL_ADDRESS": f"127.0.0.1:{server.sockets[0].getsockname()[1]}",
        "TEMPORAL_TLS_SERVER_NAME": "temporal.test",
        "TEMPORAL_TLS_SERVER_CA_CERT_PATH": str(folder / "ca.pem"),
        "TEMPORAL_TLS_CLIENT_CERT_PATH": str(folder / "leaf.pem"),
        "TEMPORAL_TLS_CLIENT_KEY_PATH": str(folder / "leaf.key"),
    }
    try:
        yield env, requests
    finally:
        server.close()


@contextmanager
def otlp_receiver():
    """Give the endpoint, and the spans that have arrived."""
    spans = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            sent = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["content-length"])))
            spans.extend(s for each in sent.resource_spans for scope in each.scope_spans for s in scope.spans)
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", spans
        finally:
            server.shutdown()
