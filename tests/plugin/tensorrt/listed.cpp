// The activations, in a library that imports nothing from TensorRT.
#include "activations.h"

extern "C" void setLoggerFinder(ILoggerFinder* finder) {
  finder->findLogger()->log(ILogger::Severity::kWARNING, "the logger was found");
  finder->findLogger()->log(ILogger::Severity::kVERBOSE, "a mere detail");
}

extern "C" IPluginCreatorInterface* const* getCreators(int32_t& count) {
  return list_creators<HardSwishCreator, SwishCreator>(count);
}
