// Asks for the token once the node no longer takes the one that the page was opened with.

import { useToken } from "./api.js";
import { byId } from "./dom.js";

export class TokenForm {
  #form = byId("token", HTMLFormElement);
  #input = byId("token-value", HTMLInputElement);

  /** @param {() => void} given */
  constructor(given) {
    this.#form.addEventListener("submit", (event) => {
      event.preventDefault();
      useToken(this.#input.value.trim());
      this.#form.reset();
      given();
    });
  }

  /** @param {boolean} isWanted */
  show(isWanted) {
    const isNew = isWanted && this.#form.hidden;
    this.#form.hidden = !isWanted;
    if (isNew) this.#input.focus();
  }
}
