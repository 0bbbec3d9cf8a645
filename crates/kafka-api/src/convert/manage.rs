//! A request about automatic moves or maintenance, which travels as JSON.

use controller_proto::{AutopilotRequest, Load};
use wire::messages::ManageRequest;

use crate::refusal::Refusal;

/// Room for the longest report of loads.
const MAX_REQUEST_BYTES: usize = 256 * Load::PER_REQUEST;

pub(crate) fn write(request: &AutopilotRequest) -> Result<ManageRequest, Refusal> {
    let request = serde_json::to_vec(request).map_err(Refusal::invalid_request)?;
    Ok(ManageRequest { request: request.into(), ..Default::default() })
}

pub(crate) fn read(message: &ManageRequest) -> Result<AutopilotRequest, Refusal> {
    if message.request.len() > MAX_REQUEST_BYTES {
        return Err(Refusal::invalid_request(format_args!(
            "the request is over {MAX_REQUEST_BYTES} bytes; report fewer partitions at a time"
        )));
    }
    serde_json::from_slice(&message.request).map_err(|flaw| {
        Refusal::invalid_request(format_args!(
            "the request is unreadable; use a client of the controller's version: {flaw}"
        ))
    })
}
