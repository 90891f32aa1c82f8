// graphile-worker with its batching turned on. The commands are those of protocol.py.
const { openSync, writeSync } = require("node:fs");
const { devNull } = require("node:os");
const { createInterface } = require("node:readline");
const { setTimeout: sleep } = require("node:timers/promises");
const { Logger, makeWorkerUtils, run } = require("graphile-worker");

const options = {
  connectionString: process.argv[2],
  // The default logger prints a line for every job.
  logger: new Logger(() => (level, message) => level === "error" && console.error(message)),
  preset: {
    worker: {
      concurrentJobs: 24,
      maxPoolSize: 10, // With batching on, a connection per job is slower.
      localQueue: { size: 500 },
      completeJobBatchDelay: 0,
      failJobBatchDelay: 0,
    },
  },
};

const numbers = [];
const startTimes = new Map();
const monotonic = () => Number(process.hrtime.bigint()) / 1e9;
let utils, record, everydayKinds, nap;
const producer = async () => (utils ??= await makeWorkerUtils(options));

// The plain handler of everyday.py. Each line is written at once.
function everydayOptions() {
  const log = openSync(devNull, "w");
  const logger = new Logger(({ label }) => (level, message) => {
    if (label !== "job" && level !== "error") return;
    writeSync(log, `${new Date().toISOString()} ${level} ${label} ${message}\n`);
  });
  const charge = ({ number, customer, declined }, helpers) => {
    helpers.logger.info(`Charging ${customer} for order ${number}`);
    record({ number });
    if (declined) throw new Error(`the bank declined order ${number}`);
  };
  return { logger, taskList: Object.fromEntries(everydayKinds.map((kind) => [kind, charge])) };
}

const commands = {
  ping() {},
  async migrate() {
    await (await producer()).migrate();
  },
  async enqueue_each(start, stop) {
    const { addJob } = await producer();
    const began = monotonic();
    for (let number = start; number < stop; number++) await addJob("noop", { number });
    return began;
  },
  // The SQL function is its documented way to join a transaction.
  async enqueue_at(arrivals) {
    const { addJob } = await producer();
    const commits = [];
    for (const [number, due] of arrivals) {
      if (due > monotonic()) await sleep(1000 * (due - monotonic()));
      await addJob("noop", { number });
      commits.push([number, monotonic()]);
    }
    return commits;
  },
  async enqueue_many(start, stop) {
    const specs = [];
    for (let number = start; number < stop; number++) {
      specs.push({ identifier: "noop", payload: { number } });
    }
    return (await (await producer()).addJobs(specs)).length;
  },
  async enqueue_everyday(specs) {
    const jobs = specs.map(({ kind, args }) => ({ identifier: kind, payload: args, maxAttempts: 1 }));
    await (await producer()).addJobs(jobs);
  },
  expect_everyday(kinds) {
    everydayKinds = kinds;
  },
  expect_naps(seconds) {
    nap = (payload) => (record(payload), sleep(1000 * seconds));
  },
  prepare(withStartTimes) {
    record = ({ number }) => {
      if (withStartTimes) startTimes.set(number, monotonic());
      numbers.push(number);
    };
  },
  async work() {
    const tasks = everydayKinds ? everydayOptions() : { taskList: { noop: nap ?? record } };
    await run({ ...options, ...tasks, parsedCronItems: [] });
  },
  count: () => numbers.length,
  numbers: () => numbers,
  start_time: (number) => startTimes.get(number),
  start_times: () => [...startTimes],
};

(async () => {
  for await (const line of createInterface({ input: process.stdin })) {
    const [command, ...args] = JSON.parse(line);
    console.log(JSON.stringify((await commands[command](...args)) ?? null));
  }
  process.exit(0);
})();
