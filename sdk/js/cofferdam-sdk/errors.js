// Any other exception is a crash: the host shows its stack, and stops the run.

/** This one record cannot be processed. The pipeline's `on_error` decides what follows. */
export class Reject extends Error {
  /** @param {string} reason @param {string} [column] */
  constructor(reason, column) {
    super(reason);
    this.column = column;
  }
}

/** An outage. The host waits, and calls again. */
export class Retry extends Error {}

/** Trying again cannot help. The run stops. */
export class Fatal extends Error {}

/** The host shows this option's line of the pipeline file. */
export class BadOption extends Error {
  /** @param {string} option @param {string} message */
  constructor(option, message) {
    super(message);
    this.option = option;
  }
}
