"""Speaking MCP to an engine over HTTP.

A call goes down through these modules, all on the event loop of `_loop`:

    _connection   the cached tool list, the deadline, and whether to send again
    _session      the MCP SDK's session: handshake, pages, a server's questions
    _http         the HTTP client that the SDK sends with
    _exchange     one message on the wire, and how far it got
    _pool         sockets, TLS and proxies

On the way back `_reader` screens the reply, and `_faults` says what a failure means.
"""
