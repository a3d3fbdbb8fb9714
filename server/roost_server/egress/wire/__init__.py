"""The protocols that a machine's programs speak to the proxy: TLS, HTTP/1.1 and HTTP/2."""
