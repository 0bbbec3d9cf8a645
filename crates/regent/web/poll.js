// Doing something again and again, one at a time, and only while the page is in view.

export class Poll {
  #isStopped = false;
  #isHurried = false;
  #wake = () => {};

  /**
   * @param {number} pauseMs
   * @param {() => Promise<void>} work
   */
  constructor(pauseMs, work) {
    queueMicrotask(() => this.#run(pauseMs, work));
  }

  /** Cuts the present or the next pause short. */
  hurry() {
    this.#isHurried = true;
    this.#wake();
  }

  stop() {
    this.#isStopped = true;
    this.#wake();
  }

  /**
   * @param {number} pauseMs
   * @param {() => Promise<void>} work
   */
  async #run(pauseMs, work) {
    while (!this.#isStopped) {
      this.#isHurried = false;
      if (!document.hidden) await work().catch(reportError);
      if (this.#isHurried) continue;
      await new Promise((resolve) => {
        this.#wake = () => resolve(null);
        setTimeout(resolve, pauseMs);
      });
    }
  }
}
