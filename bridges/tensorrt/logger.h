// The logger that hosted plugins are given. It prints warnings and errors to standard error.
#pragma once

#include <stdexcept>
#include <string>

namespace trt_bridge {

/// An ILogger and an ILoggerFinder, for libraries of either version.
void* logger();
void* logger_finder();

/// Starts a piece of work whose errors `failure` is to quote.
void forget_logged_errors();
/// `what`, and the errors that plugins have logged on this thread.
std::runtime_error failure(const std::string& what);

}  // namespace trt_bridge
