// Serves the independent Firestore emulator on a free loopback port and prints its address.
const grpc = require("@grpc/grpc-js");
const emulator = require("@firestore-emulator/server");

// FirestoreServer.start() would listen on every interface.
const { server } = new emulator.FirestoreServer();
server.bindAsync("127.0.0.1:0", grpc.ServerCredentials.createInsecure(), (error, port) => {
  if (error) throw error;
  console.log(`127.0.0.1:${port}`);
});

// Stdin closes when the parent dies, so a killed test run leaves no server behind.
process.stdin.on("end", () => process.exit()).resume();
