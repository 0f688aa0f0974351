// Runs the command in the body of POST /HOST/DATABASE on that one member.
const [port, password] = process.argv.slice(2);
const {MongoClient} = require("mongodb");
const {json} = require("stream/consumers");
const clients = {};

require("http").createServer(async (request, response) => {
  const [, host, db] = request.url.split("/");
  try {
    clients[host] ??= new MongoClient(`mongodb://root:${password}@${host}/admin?directConnection=true&serverSelectionTimeoutMS=500`);
    const reply = await clients[host].db(db).command(await json(request));
    if (reply.writeErrors || reply.writeConcernError) throw new Error(JSON.stringify(reply));
    response.end(JSON.stringify(reply));
  } catch (error) {
    clients[host]?.close().catch(() => {});
    delete clients[host];
    response.writeHead(500).end(String(error));
  }
}).listen(port, "127.0.0.1");
