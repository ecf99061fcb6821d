// Drives the protocol's own client. Each line of input is a run; the output has a line for each event, then its end.
const { HttpAgent } = require(process.argv[2]);
const print = (data) => console.log(JSON.stringify(data));
const warnings = [];
console.warn = (...words) => warnings.push(words.join(" "));
console.error = () => {};

(async () => {
  const agents = {};
  for await (const line of require("node:readline").createInterface({ input: process.stdin })) {
    const { name, config, add, parameters, dropAt } = JSON.parse(line);
    const agent = (agents[name] ??= new HttpAgent(config));
    agent.headers = config.headers;
    agent.addMessages(add);
    let error = null;
    const onEvent = ({ event }) => print({ event });
    const onMessagesChanged = ({ messages }) => {
      if (dropAt && messages.at(-1).content === dropAt) agent.abortRun();
    };
    await agent.runAgent(parameters, { onEvent, onMessagesChanged }).catch((thrown) => (error = thrown.message));
    const { messages, state, pendingInterrupts: interrupts } = agent;
    print({ messages, state, interrupts, error, warnings: warnings.splice(0) });
  }
})();
