//! One request to the Responses API, over plain HTTP.

use crate::{Result, json::Json};
use std::{io::Read, io::Write, net::TcpStream};

/// The output items, and the total tokens that the provider reports.
pub fn respond(base_url: &str, headers: &str, body: &str) -> Result<(Vec<Json>, u64)> {
    let address = base_url.strip_prefix("http://").ok_or("the provider needs an http:// base_url")?;
    let (host, path) = address.split_at(address.find('/').unwrap_or(address.len()));
    let mut stream = TcpStream::connect(host)?;
    let head = format!("POST {path}/responses HTTP/1.0\r\nhost: {host}\r\ncontent-type: application/json\r\n{headers}");
    stream.write_all(format!("{head}connection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len()).as_bytes())?;
    let mut response = String::new();
    stream.read_to_string(&mut response)?;
    if response.split(' ').nth(1) != Some("200") {
        return Err(format!("unexpected status {}", response.lines().next().unwrap_or("")).into());
    }
    let mut items = Vec::new();
    for event in response.lines().filter_map(|line| line.strip_prefix("data:")) {
        let event = Json::parse(event)?;
        match event["type"].text() {
            "response.output_item.done" => items.push(event["item"].clone()),
            "response.completed" => {
                return Ok((items, event["response"]["usage"]["total_tokens"].number().unwrap_or(0)));
            }
            _ => {}
        }
    }
    Err("the stream ended before response.completed".into())
}
