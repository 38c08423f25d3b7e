// Preloaded into other people's servers, which would otherwise listen on every interface.
// Giving `listen` a host would make it asynchronous, and some callers ask for the port at once.
const { Server } = require("node:net");
const bind = Server.prototype._listen2;
Server.prototype._listen2 = function (address, port, family, ...rest) {
  return bind.call(this, "127.0.0.1", port, 4, ...rest);
};
