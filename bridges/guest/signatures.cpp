#include "signatures.h"

#include <span>

#include "guest/inference.h"

namespace guest {
namespace {

template <class From, class To = From>
std::vector<To> values_of(const TenonAttribute& attribute) {
  const auto* first = static_cast<const From*>(attribute.values);
  return {first, first + attribute.count};
}

tenon::NodeAttribute copy_of(const TenonAttribute& it) {
  switch (it.kind) {
    case TENON_ATTRIBUTE_FLOAT:
      return {it.name, values_of<double>(it).at(0)};
    case TENON_ATTRIBUTE_INT:
      return {it.name, values_of<int64_t>(it).at(0)};
    case TENON_ATTRIBUTE_STRING:
      return {it.name, values_of<const char*, std::string>(it).at(0)};
    case TENON_ATTRIBUTE_FLOATS:
      return {it.name, values_of<double>(it)};
    case TENON_ATTRIBUTE_INTS:
      return {it.name, values_of<int64_t>(it)};
    case TENON_ATTRIBUTE_STRINGS:
      return {it.name, values_of<const char*, std::string>(it)};
    default:
      return {it.name, *static_cast<const TenonTensor*>(it.values)};
  }
}

LoneNode node_of(const TenonExample& example) {
  LoneNode node;
  for (const TenonTensor* tensor : std::span(example.inputs, example.input_count)) {
    std::optional<Input>& input = node.inputs.emplace_back();
    if (tensor == nullptr) continue;
    input = {tensor->type, {tensor->shape, tensor->shape + tensor->rank}, tensor->data};
  }
  node.attribute = [&example](const std::string& name) -> std::optional<tenon::NodeAttribute> {
    for (const TenonAttribute* it : std::span(example.attributes, example.attribute_count)) {
      if (it->name == name) return copy_of(*it);
    }
    return std::nullopt;
  };
  return node;
}

void note_example(Signature& signature, const TenonExample& example) {
  for (const TenonAttribute* it : std::span(example.attributes, example.attribute_count)) {
    if (signature.kinds[it->name] == 0) signature.kinds[it->name] = it->kind;
  }
  std::vector<Input>& inputs = signature.examples.emplace_back();
  for (const std::optional<Input>& input : node_of(example).inputs) {
    if (!input) break;
    inputs.push_back({input->type, input->axes});
  }
}

/// 0 if the operator takes no such node. Notes the attributes that it asks for.
size_t count_outputs(Signature& signature, LoneNode node) {
  node.attribute = [&signature, find = node.attribute](const std::string& name) {
    signature.kinds.try_emplace(name, 0);
    return find(name);
  };
  try {
    for (; node.outputs <= kMostOutputs; ++node.outputs) outputs_of(signature, node);
  } catch (const tenon::Error&) {
    return node.outputs - 1;
  }
  return kMostOutputs;
}

size_t fewest_outputs(Signature& signature, const TenonExample* const* examples) {
  std::set<size_t> counts;
  for (; examples != nullptr && *examples != nullptr; ++examples) {
    note_example(signature, **examples);
    counts.insert(count_outputs(signature, node_of(**examples)));
  }
  counts.erase(0);
  if (!counts.empty()) return *counts.begin();
  for (size_t rank = 1; rank <= 4; ++rank) {
    LoneNode guess{.attribute = [](const std::string&) { return std::nullopt; }};
    guess.inputs.assign(signature.min_inputs,
                        Input{TENON_FLOAT32, std::vector<tenon::Axis>(rank, 4)});
    if (const size_t count = count_outputs(signature, guess)) return count;
  }
  return 1;
}

struct Lister : TenonHost {
  template <class Definition>
  static TenonStatus add(TenonHost* self, const Definition* given) noexcept {
    auto& own = *static_cast<Lister*>(self);
    const Definition it = whole(given);
    Signature signature{own.entry,     it.domain == nullptr ? "" : it.domain,
                        it.name,       it.version,
                        it.min_inputs, it.max_inputs};
    if constexpr (std::is_same_v<Definition, TenonOperator>) {
      for (const TenonAttributeRule* rule : std::span(it.attributes, it.attribute_count)) {
        signature.attributes.insert(rule->value->name);
        signature.kinds[rule->value->name] = rule->value->kind;
      }
      for (const TenonKernel* kernel : std::span(it.kernels, it.kernel_count)) {
        signature.has_cuda_kernel |= kernel->device == TENON_CUDA;
      }
    }
    signature.outputs = fewest_outputs(signature, it.examples);
    own.found.push_back(std::move(signature));
    return TENON_OK;
  }

  Entry entry;
  std::vector<Signature> found;
};

}  // namespace

std::vector<Signature> signatures_of(Entry entry) {
  check_definitions(entry);
  const auto fail = [](TenonHost*, const char*) -> TenonStatus { return TENON_FAILED; };
  Lister lister{
      {sizeof(TenonHost), TENON_PLUGIN_ABI_VERSION, fail, Lister::add, Lister::add}, entry, {}};
  if (entry(&lister) > TENON_PLUGIN_ABI_VERSION) {
    throw std::runtime_error("the plugin was built for a later Tenon: install that one");
  }
  return std::move(lister.found);
}

}  // namespace guest
