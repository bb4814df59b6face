// The suite's servers name no host, and so would listen on every interface.
const { Server } = require("node:net");

const listen = Server.prototype.listen;
Server.prototype.listen = function (port, ...rest) {
  if (typeof port !== "number" || typeof rest[0] === "string") return listen.call(this, port, ...rest);
  // Given a host, listen() binds later, but the suite reads the port at once. A bound handle keeps it in step.
  const handle = require("node:net")._createServerHandle("127.0.0.1", port, 4);
  return listen.call(this, handle, ...rest);
};
