"use strict";

const { GatewayError } = require("./lib/native.cjs");
const { Registry } = require("./lib/registry.cjs");

module.exports = { GatewayError, Registry };
