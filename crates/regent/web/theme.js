// Light or dark: as the system has it, unless the viewer has chosen.

import { byId } from "./dom.js";

const STORED_AS = "regent-theme";

/** @param {() => void} changed */
export function followTheme(changed) {
  const chooser = byId("theme", HTMLSelectElement);
  const apply = () => {
    document.documentElement.dataset.theme = chooser.value;
    changed();
  };
  chooser.value = storage()?.getItem(STORED_AS) ?? "";
  chooser.addEventListener("change", () => {
    apply();
    storage()?.setItem(STORED_AS, chooser.value);
  });
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", changed);
  apply();
}

/** A browser that blocks cookies throws at the very mention. */
function storage() {
  try {
    return localStorage;
  } catch {
    return null;
  }
}
