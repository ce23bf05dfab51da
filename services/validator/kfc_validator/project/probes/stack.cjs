// Required by each Node process. At the deadline, a second thread stops the first and writes its stack.
const { Worker, isMainThread } = require("worker_threads");

if (isMainThread) {
  new Worker(__filename, { execArgv: [], env: { ...process.env, NODE_OPTIONS: "" } }).unref();
} else if (require.main === module) {
  setTimeout(() => {
    const session = new (require("inspector").Session)();
    const files = {};
    session.connectToMainThread();
    session.on("Debugger.scriptParsed", ({ params }) => (files[params.scriptId] = params.url.replace("file://", "")));
    session.on("Debugger.paused", ({ params }) => {
      const lines = params.callFrames
        .map(({ functionName, location }) => [functionName, files[location.scriptId], location.lineNumber + 1])
        .filter(([, file]) => file && !file.startsWith("node:"))
        .map(([name, file, line]) => `  ${name || "<anonymous>"} at ${file}:${line}\n`);
      require("fs").appendFileSync(`${process.env.KFC_PROBE}/stacks`, `Thread\n${lines.join("")}`);
    });
    session.post("Debugger.enable");
    session.post("Debugger.pause");
    setInterval(() => {}, 1000);
    // The native handler ends the process at the deadline itself.
  }, process.env.KFC_DEADLINE * 1000 - 1000 - Date.now());
}
