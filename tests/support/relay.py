"""The network between a test and its sshd, which can be cut or go silent."""

import socket
import threading
from contextlib import suppress


class Relay:
    """Listens on 127.0.0.1 and passes everything on to `server`. Use it as a context manager."""

    def __init__(self, server):
        self._server = server
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = []
        self.port = self._listener.getsockname()[1]
        self.bytes_up = 0
        # When this many bytes have gone up, `fault` is called.
        self.fault_after, self.fault = None, self.cut
        self._is_silent = False
        server.trust(self.port)

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._sockets.append(self._listener)
        self.cut()

    def cut(self):
        sockets, self._sockets = self._sockets, []
        for each in sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def go_silent(self):
        """Both ends stay open and hear nothing more, as when Wi-Fi drops."""
        self._is_silent = True

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                far = socket.create_connection(("127.0.0.1", self._server.port))
                for ends in ((near, far, True), (far, near, False)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    self._sockets.append(ends[0])
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, target, is_up):
        with suppress(OSError):
            while (data := source.recv(1 << 16)) and not self._is_silent:
                target.sendall(data)
                self.bytes_up += len(data) * is_up
                if is_up and self.fault_after is not None and self.bytes_up >= self.fault_after:
                    self.fault_after = None
                    self.fault()
        if not self._is_silent:
            with suppress(OSError):
                target.shutdown(socket.SHUT_WR)
