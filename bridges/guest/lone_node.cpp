#include "lone_node.h"

#include <deque>
#include <mutex>

namespace guest {
namespace {

/// Stands between a plugin and one of the host's tables.
template <class Table>
struct Proxy : Table {
  explicit Proxy(Table* real) : Table(*real), real(real) {}

  template <auto Function, class Result, class... Arguments>
  static Result forwarded(Table* self, Arguments... arguments) {
    Table* table = static_cast<Proxy*>(self)->real;
    return (table->*Function)(table, arguments...);
  }

  Table* real;
};

constexpr const char* kLabel = "the plugin library";

/// What formulas showed of themselves while they were expanded.
struct Observations {
  std::mutex mutex;
  std::set<std::string> attributes;
};

struct WatchedFormula {
  TenonFormula formula;
  Observations* seen;
};

struct WatchedBuilder : Proxy<TenonBuilder> {
  WatchedBuilder(TenonBuilder* real, Observations* seen) : Proxy(real), seen(seen) {
    attribute = [](TenonBuilder* self, const char* name) noexcept {
      const auto& own = *static_cast<WatchedBuilder*>(self);
      const std::scoped_lock lock(own.seen->mutex);
      if (name != nullptr) own.seen->attributes.insert(name);
      return own.real->attribute(own.real, name);
    };
    type = forwarded<&TenonBuilder::type>;
    rank = forwarded<&TenonBuilder::rank>;
    size = forwarded<&TenonBuilder::size>;
    constant = forwarded<&TenonBuilder::constant>;
    emit = forwarded<&TenonBuilder::emit>;
    finish = forwarded<&TenonBuilder::finish>;
    fail = forwarded<&TenonBuilder::fail>;
    require = forwarded<&TenonBuilder::require>;
    static_assert(offsetof(TenonBuilder, require) + sizeof require == sizeof(TenonBuilder));
  }

  Observations* seen;
};

/// A whole plugin, as `Runtime::add_plugin` takes it.
struct WatchedPlugin {
  struct State {
    Observations seen;
    std::deque<WatchedFormula> formulas;
  };

  struct Host : Proxy<TenonHost> {
    using Proxy::Proxy;
    State* state = nullptr;
  };

  void add_to(TenonHost* real) const {
    Host host(real);
    host.state = state.get();
    host.fail = Host::forwarded<&TenonHost::fail>;
    host.add_operator = Host::forwarded<&TenonHost::add_operator>;
    host.add_formula = [](TenonHost* self, const TenonFormula* given) noexcept {
      const Host& own = *static_cast<Host*>(self);
      TenonFormula formula = whole(given);
      formula.user_data = &own.state->formulas.emplace_back(formula, &own.state->seen);
      formula.expand = [](TenonBuilder* builder, void* held) {
        const auto& watched = *static_cast<WatchedFormula*>(held);
        WatchedBuilder proxy(builder, watched.seen);
        return watched.formula.expand(&proxy, watched.formula.user_data);
      };
      return own.real->add_formula(own.real, &formula);
    };
    entry(&host);
  }

  Entry entry;
  std::shared_ptr<State> state = std::make_shared<State>();
};

tenon::Network network_of(const Signature& signature, const LoneNode& node,
                          const std::vector<tenon::NodeAttribute>& attributes) {
  tenon::Network network(21);
  tenon::Network::Names inputs(node.inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::optional<Input>& input = node.inputs[i];
    if (!input) continue;
    inputs[i] = "input " + std::to_string(i);
    if (input->data == nullptr) {
      network.add_input(inputs[i], input->type, input->axes);
      continue;
    }
    tenon::Integers shape;
    for (const tenon::Axis& axis : input->axes) shape.push_back(axis.size);
    network.add_constant(
        inputs[i], {sizeof(TenonTensor), input->type, shape.size(), shape.data(), input->data});
  }
  tenon::Network::Names outputs;
  for (size_t i = 0; i < node.outputs; ++i) {
    network.add_output(outputs.emplace_back("output " + std::to_string(i)));
  }
  const std::string domain = signature.domain == TENON_ANY_DOMAIN ? "any" : signature.domain;
  if (!domain.empty()) network.set_opset(domain, signature.version);
  network.add_node(domain + "::" + signature.name, inputs, outputs, attributes, node.name);
  return network;
}

}  // namespace

void check_definitions(Entry entry) {
  tenon::Runtime("cpu").add_plugin(WatchedPlugin{entry}, kLabel);
}

/// Builds again for as long as a formula asks for attributes that the node turns out to have.
tenon::Engine build(const Signature& signature, const LoneNode& node, const std::string& device,
                    std::optional<int> architecture) {
  const WatchedPlugin plugin{signature.entry};
  tenon::Builder builder(tenon::Runtime(device).add_plugin(plugin, kLabel));
  if (architecture) builder.set_cuda_architecture(*architecture);
  builder.set_allow_override(true);
  plugin.state->seen.attributes = signature.attributes;
  std::set<std::string> looked_up;
  std::vector<tenon::NodeAttribute> attributes;
  const auto finds_more = [&] {
    const size_t before = attributes.size();
    for (const std::string& name : plugin.state->seen.attributes) {
      if (!looked_up.insert(name).second) continue;
      if (auto attribute = node.attribute(name)) attributes.push_back(std::move(*attribute));
    }
    return attributes.size() > before;
  };
  finds_more();
  while (true) {
    try {
      tenon::Engine engine = builder.build(network_of(signature, node, attributes));
      if (!finds_more()) return engine;
    } catch (const tenon::Error&) {
      if (!finds_more()) throw;
    }
  }
}

}  // namespace guest
