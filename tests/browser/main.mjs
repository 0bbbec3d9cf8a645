// The dashboard in Chromium, against the real program. Run with `cargo xtask browser`.

import "./autopilot.mjs";
import "./failover.mjs";
import "./finding.mjs";
import "./keyboard.mjs";
import "./moves.mjs";
import "./scale.mjs";
import "./strangers.mjs";
