#include "base/error.h"

namespace tenon {

void internal_error(std::string_view what, const char* file, int line) {
  throw Error(text("internal error at {}:{}: {}", file, line, what),
              "this is a bug in Tenon: please report it with the model", Fault::Internal);
}

}  // namespace tenon
