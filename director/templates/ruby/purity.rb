# frozen_string_literal: true

require 'ripper/sexp'

module Rendering
  # Proves that a template's text depends on nothing but the data that it is given.
  #
  # The code may consist only of the syntax, methods and constants listed here. None of them reaches chance, the clock,
  # an object's identity or state that outlasts a render, calls a method by a computed name, or stops a `throw`.
  module Purity
    SYNTAX = %i[
      @float @int @label @op @period @regexp_end @tstring_content aref aref_field arg_paren args_add_star array
      assign assoclist_from_args bare_assoc_hash binary block_var brace_block break call case command command_call
      do_block dot2 dot3 else elsif fcall for hash if if_mod ifop massign method_add_arg method_add_block mlhs mrhs
      mrhs_new_from_args next opassign paren program regexp_literal string_concat string_content string_embexpr
      string_literal unary unless unless_mod vcall void_stmt when
    ].to_set.freeze
    NAMES = %w[
      address az bootstrap else else_if_link else_if_p id if_link if_p index instances link name p properties
      raw_properties spec
      Array Base64 Hash IPAddr Integer JSON Shellwords String YAML false nil true raise require
      all? any? blank? chomp collect compact concat count delete detect dig downcase drop dump dup each each_key
      each_pair each_slice each_value each_with_index each_with_object empty? encode64 end_with? escape fetch filter
      filter_map find find_index first flat_map flatten force_encoding format freeze generate group_by gsub has_key?
      include? inspect ipv4? ipv6? is_a? join key? keys last length lines map match? max max_by merge min min_by new
      nil? none? presence present? pretty_generate push reject reverse select shellescape size slice sort sort_by split
      sprintf start_with? strict_encode64 strip sub sum take times to_a to_f to_h to_i to_json to_s to_yaml tr
      transform_keys transform_values uniq upcase values values_at with_index zero? zip
    ].to_set.freeze

    def self.proven?(ruby)
      tree = Ripper.sexp(ruby)
      !tree.nil? && pure?(tree)
    end

    def self.pure?(node)
      return true unless node.is_a?(Array)

      kind, first, second = node
      case kind
      when :@ident, :@const, :@kw then NAMES.include?(first)
      when :var_ref, :var_field then first[0] == :@ident || pure?(first) # A local variable may have any name.
      when :params then node.flatten.grep(Symbol).all?(/\A(params|mlhs|@ident)\z/)
      when :symbol_literal then true
      when :args_add_block then pure?(first) && (!second || (second[0] == :symbol_literal && pure?(second.dig(1, 1))))
      when :assoc_new then !second.nil? && pure?([first, second]) # `{ name: }` calls a method.
      when :bodystmt then node.drop(2).none? && pure?(first) # The rest is `rescue`, `else` and `ensure`.
      when Symbol then SYNTAX.include?(kind) && node.all? { |child| pure?(child) }
      else node.all? { |child| pure?(child) }
      end
    end
    private_class_method :pure?
  end
end
