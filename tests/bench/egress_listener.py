"""Opens many event streams, and prints how late each event was. Runs in a machine and on the host alike.

Arguments: address, port, number of streams, and `http/1.1` or `h2`.
"""

import asyncio
import json
import os
import re
import ssl
import sys
import time

import h2.connection
import h2.events
import uvloop

HOST = "api.anthropic.com"
BODY = b'{"model":"m","max_tokens":1,"stream":true,"messages":[]}'
HEADERS = [("x-api-key", os.environ.get("ANTHROPIC_API_KEY", "none")), ("content-length", str(len(BODY)))]


def note(data, delays):
    now = time.monotonic_ns()
    delays += [(now - int(sent)) / 1e6 for sent in re.findall(rb"<(\d+)>", data)]
    return b"message_stop" in data


async def http1(reader, writer, delays):
    head = "".join(f"{name}: {value}\r\n" for name, value in HEADERS)
    writer.write(f"POST /v1/messages HTTP/1.1\r\nhost: {HOST}\r\n{head}\r\n".encode() + BODY)
    while not note(data := await reader.read(2**16), delays):
        assert data, "the stream was cut"


async def http2(reader, writer, delays, streams):
    state = h2.connection.H2Connection()
    state.initiate_connection()
    state.increment_flow_control_window(2**24)  # as curl and browsers do
    for number in range(1, 2 * streams, 2):
        target = [(":method", "POST"), (":scheme", "https"), (":authority", HOST), (":path", "/v1/messages")]
        state.send_headers(number, target + HEADERS)
        state.send_data(number, BODY, end_stream=True)
    while streams:
        if unsent := state.data_to_send():
            writer.write(unsent)
        data = await reader.read(2**16)
        assert data, "the connection was cut"
        for event in state.receive_data(data):
            if isinstance(event, h2.events.DataReceived):
                streams -= note(event.data, delays)
                state.acknowledge_received_data(event.flow_controlled_length, event.stream_id)


async def main(address, port, streams, protocol):
    context = ssl.create_default_context()
    context.set_alpn_protocols([protocol])
    count = 1 if protocol == "h2" else streams
    ends = [await asyncio.open_connection(address, port, ssl=context, server_hostname=HOST) for _ in range(count)]
    delays = []
    await asyncio.gather(*(http2(*end, delays, streams) if protocol == "h2" else http1(*end, delays) for end in ends))
    print(json.dumps(delays))


if __name__ == "__main__":
    uvloop.run(main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sys.argv[4]))
